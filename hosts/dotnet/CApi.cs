using System.Runtime.InteropServices;

namespace OpWheel;

internal enum Kind : long { Default, None, Tensor, Int, Float, Bool, Seed, String, Ints, Tensors }

[StructLayout(LayoutKind.Sequential)]
internal readonly record struct Value(Kind Kind, long Bits = 0);

[StructLayout(LayoutKind.Sequential)]
internal readonly record struct Items(IntPtr Data, long Count);

// The functions of opwheel.h, in one file. DllImport would need its name when we compile.
internal sealed unsafe class CApi {
  public const int Version = 2;
  const int SecondCopy = 3;

  public readonly LibraryFile File;
  public readonly delegate* unmanaged<byte*, int> ResultCount;
  public readonly delegate* unmanaged<byte*, int, IntPtr> ArgumentName;
  public readonly delegate* unmanaged<Items*, void> ItemsFree;
  public readonly delegate* unmanaged<byte*, Value*, int, Value*, int, int*, int> Call;
  public readonly delegate* unmanaged<int, long*, int, void*, long, IntPtr*, int> TensorNew;
  public readonly delegate* unmanaged<IntPtr, int*, int> TensorDType;
  public readonly delegate* unmanaged<IntPtr, int*, int> TensorRank;
  public readonly delegate* unmanaged<IntPtr, long*, int, int> TensorShape;
  public readonly delegate* unmanaged<IntPtr, void*, long, int> TensorRead;
  public readonly delegate* unmanaged<IntPtr, void> TensorFree;
  readonly delegate* unmanaged<IntPtr> lastError;

  public CApi(LibraryFile file) {
    File = file;
    IntPtr library;
    try {
      library = NativeLibrary.Load(file.Path);
    } catch (Exception error) when (error is DllNotFoundException or BadImageFormatException) {
      throw new OpWheelException(
          $"{file.Path} does not work with this build of torch or this system: {error.Message}",
          error);
    }
    IntPtr Export(string name) => NativeLibrary.GetExport(library, $"opwheel_{name}");
    ResultCount = (delegate* unmanaged<byte*, int>)Export("result_count");
    ArgumentName = (delegate* unmanaged<byte*, int, IntPtr>)Export("argument_name");
    ItemsFree = (delegate* unmanaged<Items*, void>)Export("items_free");
    Call = (delegate* unmanaged<byte*, Value*, int, Value*, int, int*, int>)Export("call");
    TensorNew =
        (delegate* unmanaged<int, long*, int, void*, long, IntPtr*, int>)Export("tensor_new");
    TensorDType = (delegate* unmanaged<IntPtr, int*, int>)Export("tensor_dtype");
    TensorRank = (delegate* unmanaged<IntPtr, int*, int>)Export("tensor_rank");
    TensorShape = (delegate* unmanaged<IntPtr, long*, int, int>)Export("tensor_shape");
    TensorRead = (delegate* unmanaged<IntPtr, void*, long, int>)Export("tensor_read");
    TensorFree = (delegate* unmanaged<IntPtr, void>)Export("tensor_free");
    lastError = (delegate* unmanaged<IntPtr>)Export("last_error");

    var loadStatus = (delegate* unmanaged<int>)Export("load_status");
    int status = loadStatus();
    if (status != SecondCopy) Check(status);
    var hasGradients = (delegate* unmanaged<int>)Export("has_gradients");
    file.HasGradients = hasGradients() != 0;
  }

  public void Check(int status) {
    if (status != 0) throw new OpWheelException(Marshal.PtrToStringUTF8(lastError())!);
  }
}
