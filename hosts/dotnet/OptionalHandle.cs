namespace OpWheel;

/// <summary>A raw tensor handle, or null for none.</summary>
public readonly struct OptionalHandle {
  internal readonly IntPtr Handle;

  OptionalHandle(IntPtr handle) => Handle = handle;

  /// <summary>Borrows a handle.</summary>
  public static implicit operator OptionalHandle(IntPtr? handle) => new(handle ?? IntPtr.Zero);

  /// <summary>Does not compile. C# takes an int for an IntPtr, so a size that slips into the place
  /// of a tensor would be read as an address.</summary>
  [Obsolete("This argument is a tensor. Name the one that the number is for.", error: true)]
  public static implicit operator OptionalHandle(int number) => throw new InvalidCastException();
}
