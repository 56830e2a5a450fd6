using System.Runtime.InteropServices;
using System.Text;
using System.Text.RegularExpressions;

namespace OpWheel;

/// <summary>Arguments for <see cref="Ops.Call"/> that are no value.</summary>
public enum Special {
  /// <summary>The default that the op's schema gives the argument.</summary>
  Default,
  /// <summary>For the argument <c>seed</c>: a new draw from torch's generator.</summary>
  NewSeed,
}

/// <summary>The ops. Each takes either SafeHandles or raw handles, borrows them with no copy, and
/// gives new handles of the same sort, which the caller owns. The owner of a raw handle must stay
/// alive during the call: hold it with <c>using</c>, or follow up with <c>GC.KeepAlive</c>. Bad
/// input throws an <see cref="OpWheelException"/>.</summary>
public static partial class Ops {
  const int MostResults = 8;

  /// <summary>Calls an op by its name, such as "roi_align", or by an upstream name.</summary>
  /// <param name="op">The name.</param>
  /// <param name="arguments">In the order of the op's schema: SafeHandles, raw handles, numbers,
  /// bools, null for None, or <see cref="Special"/> ones. Those left off at the end take their
  /// defaults.</param>
  /// <returns>For each result a <see cref="TensorHandle"/>, a long or null.</returns>
  public static object?[] Call(string op, params object?[] arguments) =>
      Array.ConvertAll(Run(op, arguments), Boxed);

  static object? Boxed(Value result) => result.Kind == Kind.Int ? result.Bits : Owned(result);

  static IntPtr Raw(Value result) => result.Kind == Kind.Tensor ? (IntPtr)result.Bits : IntPtr.Zero;

  static TensorHandle? Owned(Value result) =>
      result.Kind == Kind.Tensor ? TensorHandle.Made(Raw(result)) : null;

  static unsafe Value[] Run(string op, params object?[] arguments) {
    ArgumentNullException.ThrowIfNull(op);
    ArgumentNullException.ThrowIfNull(arguments);
    CApi api = Library.Api;
    var values = new Value[arguments.Length];
    int borrowed = 0;
    try {
      for (; borrowed < values.Length; ++borrowed) {
        values[borrowed] = Borrow(op, borrowed, arguments[borrowed]);
      }
      Value* results = stackalloc Value[MostResults];
      int count;
      fixed (byte* name = Encoding.UTF8.GetBytes(op + '\0')) {
        fixed (Value* given = values) {
          api.Check(api.Call(name, given, values.Length, results, MostResults, &count));
        }
      }
      return new Span<Value>(results, count).ToArray();
    } finally {
      for (int i = 0; i < borrowed; ++i) (arguments[i] as SafeHandle)?.DangerousRelease();
    }
  }

  static Value Borrow(string op, int position, object? argument) {
    switch (argument) {
      case null: return new(Kind.None);
      case IntPtr raw: return new(Kind.Tensor, raw);
      case long or int or short or sbyte or uint or ushort or byte:
        return new(Kind.Int, Convert.ToInt64(argument));
      case double or float:
        return new(Kind.Float, BitConverter.DoubleToInt64Bits(Convert.ToDouble(argument)));
      case bool flag: return new(Kind.Bool, flag ? 1 : 0);
      case Special special: return new(special == Special.Default ? Kind.Default : Kind.Seed);
      case SafeHandle handle:
        try {
          bool added = false;
          if (!handle.IsInvalid) handle.DangerousAddRef(ref added);
          if (added) return new(Kind.Tensor, handle.DangerousGetHandle());
          throw Refusal(op, position, "is a SafeHandle that holds no tensor");
        } catch (ObjectDisposedException) {
          throw Refusal(op, position, "has been disposed or released");
        }
      default: throw Refusal(op, position, $"is a {argument.GetType()}, which no op takes");
    }
  }

  // Worded as the library's own errors are.
  static unsafe OpWheelException Refusal(string op, int position, string problem) {
    string name = op.Contains("::") ? op : $"opwheel::{op}";
    string argument = $"argument {position}";
    for (int i = 0; Marshal.PtrToStringUTF8(Library.Api.Schema(i)) is string schema; ++i) {
      if (!schema.StartsWith($"{name}(", StringComparison.Ordinal)) continue;
      string[] declared = schema.Split(") -> ")[0].Split(", ");
      if (position < declared.Length) argument = Regex.Replace(declared[position], ".* |=.*", "");
    }
    return new OpWheelException($"{name}: {argument} {problem}");
  }
}
