using System.Runtime.InteropServices;

namespace OpWheel;

/// <summary>Owns a libtorch tensor. With this, opwheel needs libtorch alone.</summary>
public sealed unsafe class TensorHandle : SafeHandle {
  // .NET has no bfloat16.
  static readonly Dictionary<Type, DType> DTypes = new() {
    [typeof(byte)] = DType.UInt8,
    [typeof(sbyte)] = DType.Int8,
    [typeof(short)] = DType.Int16,
    [typeof(int)] = DType.Int32,
    [typeof(long)] = DType.Int64,
    [typeof(Half)] = DType.Float16,
    [typeof(float)] = DType.Float32,
    [typeof(double)] = DType.Float64,
    [typeof(System.Numerics.Complex)] = DType.Complex128,
    [typeof(bool)] = DType.Bool,
  };

  // Below this, telling the collector would cost more than it saves.
  const long FewBytes = 1 << 16;

  readonly CApi api;
  // What the collector was told. Else it would see no reason to free a result that is dropped.
  long pressure;

  TensorHandle(CApi api, IntPtr tensor) : base(IntPtr.Zero, ownsHandle: true) {
    this.api = api;
    SetHandle(tensor);
  }

  // For a tensor that opwheel made, and so can describe.
  internal static TensorHandle Made(IntPtr tensor) {
    TensorHandle made = Adopt(tensor);
    long bytes = made.Count * made.DType switch {
      DType.Complex128 => 16,
      DType.Int64 or DType.Float64 or DType.Complex64 => 8,
      DType.Int32 or DType.Float32 => 4,
      DType.Int16 or DType.Float16 or DType.BFloat16 => 2,
      _ => 1,
    };
    if (bytes > FewBytes) GC.AddMemoryPressure(made.pressure = bytes);
    return made;
  }

  void RemovePressure() {
    if (Interlocked.Exchange(ref pressure, 0) is > 0 and long bytes) GC.RemoveMemoryPressure(bytes);
  }

  long Count => Shape.Aggregate(1L, (count, size) => count * size);

  /// <summary>Takes over a tensor that C++ <c>new</c> made, and that nothing else frees.</summary>
  public static TensorHandle Adopt(IntPtr tensor) => new(Library.Api, tensor);

  /// <summary>A vector on the CPU, from a copy of the elements.</summary>
  public static TensorHandle FromArray<T>(T[] elements)
      where T : unmanaged => FromArray(elements, new long[] { elements.Length });

  /// <summary>A CPU tensor, from a copy of its elements in row-major order.</summary>
  public static TensorHandle FromArray<T>(T[] elements, params long[] shape)
      where T : unmanaged => FromSpan<T>(elements, shape);

  /// <inheritdoc cref="FromArray{T}(T[], long[])"/>
  public static TensorHandle FromSpan<T>(ReadOnlySpan<T> elements, ReadOnlySpan<long> shape)
      where T : unmanaged {
    CApi api = Library.Api;
    long bytes = (long)elements.Length * sizeof(T);
    IntPtr tensor;
    fixed (long* sizes = shape) {
      fixed (T* data = elements) {
        api.Check(api.TensorNew((int)DTypeOf<T>(), sizes, shape.Length, data, bytes, &tensor));
      }
    }
    return Made(tensor);
  }

  /// <summary>The type of its elements.</summary>
  public DType DType {
    get {
      using var loan = new Loan(this);
      int dtype;
      api.Check(api.TensorDType(handle, &dtype));
      return (DType)dtype;
    }
  }

  /// <summary>Its sizes.</summary>
  public long[] Shape {
    get {
      using var loan = new Loan(this);
      int rank;
      api.Check(api.TensorRank(handle, &rank));
      var shape = new long[rank];
      fixed (long* sizes = shape) api.Check(api.TensorShape(handle, sizes, rank));
      return shape;
    }
  }

  /// <summary>A copy of its elements, in row-major order. T must be their type.</summary>
  public T[] ToArray<T>() where T : unmanaged {
    using var loan = new Loan(this);
    if (DType != DTypeOf<T>()) {
      throw new OpWheelException($"ToArray: T is {typeof(T).Name}, but the tensor is {DType}");
    }
    var elements = new T[Count];
    fixed (T* data = elements) {
      api.Check(api.TensorRead(handle, data, elements.LongLength * sizeof(T)));
    }
    return elements;
  }

  /// <summary>Gives the tensor up, to a new owner such as TorchSharp's
  /// <c>Tensor.UnsafeCreateTensor</c>. This handle is closed after that.</summary>
  public IntPtr Release() {
    using var loan = new Loan(this);
    SetHandleAsInvalid();
    RemovePressure();
    return handle;
  }

  /// <inheritdoc/>
  public override bool IsInvalid => handle == IntPtr.Zero;

  /// <inheritdoc/>
  protected override bool ReleaseHandle() {
    api.TensorFree(handle);
    RemovePressure();
    return true;
  }

  static DType DTypeOf<T>() {
    if (DTypes.TryGetValue(typeof(T), out DType dtype)) return dtype;
    throw new OpWheelException($"T is {typeof(T).Name}, but no tensor has such elements");
  }

  // Keeps another thread, or the finalizer, from freeing the tensor meanwhile.
  readonly ref struct Loan {
    readonly SafeHandle owner;

    public Loan(SafeHandle owner) {
      bool added = false;
      owner.DangerousAddRef(ref added);
      this.owner = owner;
    }

    public void Dispose() => owner.DangerousRelease();
  }
}
