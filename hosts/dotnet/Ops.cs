namespace OpWheel;

/// <summary>Arguments for <see cref="Ops.Call"/> that are no value.</summary>
public enum Special {
  /// <summary>The default that the op's schema gives the argument.</summary>
  Default,
  /// <summary>For the seed of a random op: a new draw from torch's generator.</summary>
  NewSeed,
}

/// <summary>The ops. Each takes either SafeHandles or raw handles, borrows them with no copy, and
/// gives new handles of the same sort, which the caller owns. The owner of a raw handle must stay
/// alive during the call: hold it with <c>using</c>, or follow up with <c>GC.KeepAlive</c>. In a C#
/// project that references TorchSharp, they also take and give its tensors. Bad input throws an
/// <see cref="OpWheelException"/>.</summary>
public static partial class Ops {
  /// <summary>Calls an op by its name, such as "roi_align", or by an upstream name.</summary>
  /// <param name="op">The name.</param>
  /// <param name="arguments">In the order of the op's schema: SafeHandles, raw handles, numbers,
  /// bools, strings, arrays of handles or of integers, null for None, or <see cref="Special"/> ones.
  /// Those left off at the end take their defaults. C# spreads a lone array of SafeHandles, unless
  /// it is cast to object.</param>
  /// <returns>For each result a <see cref="TensorHandle"/> or an array of them, a long or an array
  /// of them, a double, a bool, a string or null.</returns>
  public static object?[] Call(string op, params object?[] arguments) =>
      Dispatch.Run(op, arguments, raw: false);
}
