using System.Runtime.InteropServices;
using System.Text;

namespace OpWheel;

// A call's arguments as opwheel_values. They are valid until this is disposed.
internal sealed unsafe class Arguments : IDisposable {
  readonly string op;
  readonly List<SafeHandle> borrowed = new();
  readonly List<IntPtr> lists = new();
  int position;

  public Arguments(string op) => this.op = op;

  public Value[] Encode(object?[] arguments) {
    var values = new Value[arguments.Length];
    for (; position < values.Length; ++position) values[position] = Encode(arguments[position]);
    return values;
  }

  public void Dispose() {
    borrowed.ForEach(handle => handle.DangerousRelease());
    lists.ForEach(Marshal.FreeHGlobal);
  }

  Value Encode(object? argument) {
    switch (argument) {
      case null: return new(Kind.None);
      case IntPtr raw: return new(Kind.Tensor, raw);
      case SafeHandle handle: return new(Kind.Tensor, Borrow(handle, ""));
      case long or int or short or sbyte or uint or ushort or byte:
        return new(Kind.Int, Convert.ToInt64(argument));
      case double or float:
        return new(Kind.Float, BitConverter.DoubleToInt64Bits(Convert.ToDouble(argument)));
      case bool flag: return new(Kind.Bool, flag ? 1 : 0);
      case Special special: return new(special == Special.Default ? Kind.Default : Kind.Seed);
      case string text: return Copy(Kind.String, Encoding.UTF8.GetBytes(text));
      case long[] longs: return Copy(Kind.Ints, longs);
      case int[] ints: return Copy(Kind.Ints, Array.ConvertAll(ints, each => (long)each));
      case IntPtr[] raws: return Copy(Kind.Tensors, raws);
      case RawHandle[] raws: return Copy(Kind.Tensors, Array.ConvertAll(raws, each => each.Handle));
      case SafeHandle?[] handles:
        return Copy(Kind.Tensors, handles.Select((each, i) => Borrow(each, $"[{i}]")).ToArray());
      default: throw Refusal($" is a {argument.GetType()}, which no op takes");
    }
  }

  // The items lie behind their opwheel_items.
  Value Copy<T>(Kind kind, T[] items) where T : unmanaged {
    IntPtr block = Marshal.AllocHGlobal((nint)(sizeof(Items) + items.LongLength * sizeof(T)));
    lists.Add(block);
    *(Items*)block = new(block + sizeof(Items), items.Length);
    items.CopyTo(new Span<T>((Items*)block + 1, items.Length));
    return new(kind, block);
  }

  IntPtr Borrow(SafeHandle? handle, string item) {
    if (handle is null) return IntPtr.Zero;
    bool added = false;
    try {
      if (!handle.IsInvalid) handle.DangerousAddRef(ref added);
    } catch (ObjectDisposedException) {
      throw Refusal($"{item} has been disposed or released");
    }
    if (!added) throw Refusal($"{item} is a SafeHandle that holds no tensor");
    borrowed.Add(handle);
    return handle.DangerousGetHandle();
  }

  // Worded as the library's own errors are.
  OpWheelException Refusal(string problem) {
    fixed (byte* name = Encoding.UTF8.GetBytes(op + '\0')) {
      string? argument = Marshal.PtrToStringUTF8(Library.Api.ArgumentName(name, position));
      string fullName = op.Contains("::") ? op : $"opwheel::{op}";
      return new OpWheelException($"{fullName}: {argument ?? $"argument {position}"}{problem}");
    }
  }
}
