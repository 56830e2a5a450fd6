namespace OpWheel;

/// <summary>A borrowed tensor handle as an argument. Pass an IntPtr, or null for none.</summary>
public readonly struct RawHandle {
  /// <summary>The pointer, or zero for none.</summary>
  public readonly IntPtr Handle;

  RawHandle(IntPtr handle) => Handle = handle;

  /// <summary>Borrows a handle.</summary>
  public static implicit operator RawHandle(IntPtr handle) => new(handle);

  /// <summary>Borrows a handle, if there is one.</summary>
  public static implicit operator RawHandle(IntPtr? handle) => new(handle ?? IntPtr.Zero);

  /// <summary>Does not compile. C# takes an int for an IntPtr, so a number that slips into the
  /// place of a tensor would be read as an address.</summary>
  [Obsolete("This argument is a tensor. Name the one that the number is for.", error: true)]
  public static implicit operator RawHandle(int number) => throw new InvalidCastException();
}
