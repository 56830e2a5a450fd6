using System.ComponentModel;
using System.Runtime.InteropServices;
using System.Text;

namespace OpWheel;

/// <summary>Public only for the package's source, which is compiled in other projects.</summary>
[EditorBrowsable(EditorBrowsableState.Never)]
public static class Dispatch {
  /// <summary>As <see cref="Ops.Call"/>, but with <paramref name="raw"/> it gives raw handles.</summary>
  public static unsafe object?[] Run(string op, object?[] arguments, bool raw) {
    ArgumentNullException.ThrowIfNull(op);
    ArgumentNullException.ThrowIfNull(arguments);
    CApi api = Library.Api;
    fixed (byte* name = Encoding.UTF8.GetBytes(op + '\0')) {
      using var lent = new Arguments(op);
      Value[] values = lent.Encode(arguments);
      int count = Math.Max(api.ResultCount(name), 0);
      Value* results = stackalloc Value[count + 1];
      fixed (Value* given = values) {
        api.Check(api.Call(name, given, values.Length, results, count, null));
      }
      var taken = new object?[count];
      for (int i = 0; i < count; ++i) taken[i] = Take(results[i], raw);
      return taken;
    }
  }

  static unsafe object? Take(Value result, bool raw) {
    switch (result.Kind) {
      case Kind.None: return null;
      case Kind.Tensor: return raw ? (IntPtr)result.Bits : TensorHandle.Made((IntPtr)result.Bits);
      case Kind.Int: return result.Bits;
      case Kind.Float: return BitConverter.Int64BitsToDouble(result.Bits);
      case Kind.Bool: return result.Bits != 0;
    }
    var items = (Items*)result.Bits;
    try {
      int count = checked((int)items->Count);
      if (result.Kind == Kind.String) return Marshal.PtrToStringUTF8(items->Data, count);
      if (result.Kind == Kind.Ints) return new Span<long>((void*)items->Data, count).ToArray();
      IntPtr[] handles = new Span<IntPtr>((void*)items->Data, count).ToArray();
      return raw ? handles : Array.ConvertAll(handles, TensorHandle.Made);
    } finally {
      Library.Api.ItemsFree(items);
    }
  }
}
