// As much of TorchSharp's API as the tests and docs/dotnet.md use, on stand_in.cpp.
#pragma warning disable CS8981  // TorchSharp's names are in lower case.
using System.Runtime.InteropServices;

namespace TorchSharp;

public enum DeviceType { CPU }

public sealed class DisposeScope : IDisposable {
  [ThreadStatic] internal static DisposeScope? Current;
  internal readonly List<torch.Tensor> Members = new();
  readonly DisposeScope? outer = Current;

  internal DisposeScope() => Current = this;

  public void Dispose() {
    Current = outer;
    Members.ForEach(each => each.Dispose());
  }
}

public static class torch {
  public static void InitializeDeviceType(DeviceType type) => Native.error();

  public static DisposeScope NewDisposeScope() => new();

  public static Tensor tensor(float[] data, long[] shape, bool requires_grad = false) =>
      new(Native.make(data, shape, shape.Length, requires_grad));

  public static Tensor tensor(float[] data) => tensor(data, new[] { data.LongLength });

  public static Tensor tensor(float[,] data) =>
      tensor(data.Cast<float>().ToArray(), new[] { data.GetLongLength(0), data.GetLongLength(1) });

  public static Tensor ones(long[] shape, bool requires_grad = false) =>
      new(Native.make(null, shape, shape.Length, requires_grad));

  public static class jit {
    public static ScriptModule load(string path) => new(path);

    public sealed record ScriptModule(string Path) {
      public object forward(params object[] inputs) {
        IntPtr[] handles = Array.ConvertAll(inputs, each => ((Tensor)each).Handle);
        IntPtr result = Native.run_model(Path, handles, handles.Length);
        GC.KeepAlive(inputs);
        if (result == 0) throw new ExternalException(Marshal.PtrToStringUTF8(Native.error()));
        return new Tensor(result);
      }
    }
  }

  public sealed class Tensor : IDisposable {
    IntPtr handle;

    internal Tensor(IntPtr handle) {
      this.handle = handle;
      DisposeScope.Current?.Members.Add(this);
    }

    ~Tensor() => Dispose();

    public static Tensor UnsafeCreateTensor(IntPtr handle) => new(handle);

    public static implicit operator Tensor(long number) => tensor(new float[] { number });

    public static implicit operator Tensor(double number) => tensor(new[] { (float)number });

    public bool IsInvalid => handle == 0;

    public IntPtr Handle => IsInvalid ? throw new InvalidOperationException("No tensor") : handle;

    public IntPtr DecoupleFromNativeHandle() => Interlocked.Exchange(ref handle, 0);

    public Tensor sum() => new(Kept(Native.sum(Handle)));

    public void backward() {
      Native.backward(Handle);
      GC.KeepAlive(this);
    }

    public Tensor? grad => new(Kept(Native.grad(Handle)));

    public IEnumerable<T> data<T>() where T : unmanaged {
      var bytes = new byte[Native.count_bytes(Handle)];
      Native.read_into(Handle, bytes);
      return MemoryMarshal.Cast<byte, T>(Kept(bytes)).ToArray();
    }

    public void Dispose() {
      Native.dispose(DecoupleFromNativeHandle());
      GC.SuppressFinalize(this);
    }

    T Kept<T>(T result) {
      GC.KeepAlive(this);
      return result;
    }
  }
}

static class Native {
  const string Name = "stand_in";

  [DllImport(Name)]
  public static extern IntPtr make(float[]? data, long[] shape, int rank, bool requiresGrad);
  [DllImport(Name)]
  public static extern void dispose(IntPtr tensor);
  [DllImport(Name)]
  public static extern IntPtr sum(IntPtr tensor);
  [DllImport(Name)]
  public static extern void backward(IntPtr tensor);
  [DllImport(Name)]
  public static extern IntPtr grad(IntPtr tensor);
  [DllImport(Name)]
  public static extern long count_bytes(IntPtr tensor);
  [DllImport(Name)]
  public static extern void read_into(IntPtr tensor, [Out] byte[] data);
  [DllImport(Name)]
  public static extern IntPtr error();
  [DllImport(Name)]
  public static extern IntPtr run_model(string path, IntPtr[] inputs, int count);
}
