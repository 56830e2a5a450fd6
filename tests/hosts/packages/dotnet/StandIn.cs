// As much of TorchSharp's API as the tests and docs/dotnet.md use, on stand_in.cpp.
#pragma warning disable CS8981  // TorchSharp's names are in lower case.
using System.Runtime.InteropServices;

namespace TorchSharp;

public enum DeviceType { CPU }

public static class torch {
  public static void InitializeDeviceType(DeviceType type) {
    IntPtr library = NativeLibrary.Load(Environment.GetEnvironmentVariable("STAND_IN")!);
    NativeLibrary.SetDllImportResolver(typeof(torch).Assembly, (_, _, _) => library);
  }

  public static Tensor tensor(float[] data, long[] shape, bool requires_grad = false) =>
      Tensor.UnsafeCreateTensor(Native.make(data, shape, shape.Length, requires_grad));

  public static Tensor ones(long[] shape, bool requires_grad = false) {
    int count = (int)shape.Aggregate((a, b) => a * b);
    return tensor(Enumerable.Repeat(1f, count).ToArray(), shape, requires_grad);
  }

  public sealed class Tensor : IDisposable {
    public IntPtr Handle { get; private set; }

    public static Tensor UnsafeCreateTensor(IntPtr handle) => new() { Handle = handle };

    public Tensor sum() => UnsafeCreateTensor(Native.sum(Handle));

    public void backward() => Native.backward(Handle);

    public Tensor? grad => UnsafeCreateTensor(Native.grad(Handle));

    public float[] data<T>() {
      var elements = new float[Native.count(Handle)];
      Native.read_into(Handle, elements);
      return elements;
    }

    public void Dispose() {
      Native.dispose(Handle);
      Handle = IntPtr.Zero;
    }
  }
}

public static class Native {
  const string Name = "stand_in";

  [DllImport(Name)]
  public static extern IntPtr make(float[] data, long[] shape, int rank, bool requiresGrad);
  [DllImport(Name)]
  public static extern void dispose(IntPtr tensor);
  [DllImport(Name)]
  public static extern IntPtr sum(IntPtr tensor);
  [DllImport(Name)]
  public static extern void backward(IntPtr tensor);
  [DllImport(Name)]
  public static extern IntPtr grad(IntPtr tensor);
  [DllImport(Name)]
  public static extern long count(IntPtr tensor);
  [DllImport(Name)]
  public static extern void read_into(IntPtr tensor, [Out] float[] data);
  [DllImport(Name)]
  public static extern IntPtr error();
  [DllImport(Name)]
  public static extern IntPtr run_model(string path, IntPtr[] inputs, int count);
}
