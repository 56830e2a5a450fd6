using System.Runtime.InteropServices;
using System.Text;

namespace OpWheel;

/// <summary>Arguments for <see cref="HandleOps.Call"/> that are no value.</summary>
public enum Special {
  /// <summary>The default that the op's schema gives the argument.</summary>
  Default,
  /// <summary>For the seed of a random op: a new draw from torch's generator.</summary>
  NewSeed,
}

/// <summary>The ops on handles, which <see cref="Ops"/> inherits. Each takes either SafeHandles or
/// raw handles, borrows them with no copy, and gives new handles of the same sort, which the caller
/// owns. The owner of a raw handle must stay alive during the call: hold it with <c>using</c>, or
/// follow up with <c>GC.KeepAlive</c>.</summary>
public abstract partial class HandleOps {
  /// <summary>Calls an op by its name, such as "roi_align", or by an upstream name.</summary>
  /// <param name="op">The name.</param>
  /// <param name="arguments">In the order of the op's schema: SafeHandles, raw handles, numbers,
  /// bools, strings, arrays of handles or of integers, null for None, or <see cref="Special"/> ones.
  /// Those left off at the end take their defaults. C# spreads a lone array of SafeHandles, unless
  /// it is cast to object.</param>
  /// <returns>For each result a <see cref="TensorHandle"/> or an array of them, a long or an array
  /// of them, a double, a bool, a string or null.</returns>
  public static object?[] Call(string op, params object?[] arguments) =>
      Run(op, arguments, raw: false);

  /// <summary>As <see cref="Call"/>, but with <paramref name="raw"/> it gives raw handles.</summary>
  protected static unsafe object?[] Run(string op, object?[] arguments, bool raw) {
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
