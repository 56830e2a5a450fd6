// It is compiled in the user's project, and so relies on none of that project's settings.
#nullable enable

namespace OpWheel {
  using System;
  using System.Runtime.InteropServices;
  using Tensor = global::TorchSharp.torch.Tensor;

  /// <summary>The ops. They take TorchSharp's tensors with no copy, and their results join the
  /// current dispose scope. Bad input throws an <see cref="OpWheelException"/>.</summary>
  internal static partial class Ops {
    /// <summary>Calls an op by its name, or by an upstream name. If an argument is one of
    /// TorchSharp's tensors or an array of them, the results are too, and else TensorHandles.</summary>
    public static object?[] Call(string op, params object?[] arguments) =>
        arguments is not null && Array.Exists(arguments, each => each is Tensor or Tensor[])
            ? RunOnTensors(op, arguments)
            : Dispatch.Run(op, arguments!, raw: false);

    static object?[] RunOnTensors(string op, object?[] arguments) =>
        Array.ConvertAll(Dispatch.Run(op, Array.ConvertAll(arguments, Lend), raw: true), Adopt);

    static object? Lend(object? argument) => argument switch {
      Tensor tensor => new Loan(tensor),
      Tensor?[] tensors => Array.ConvertAll(tensors, each => each is null ? null : new Loan(each)),
      _ => argument,
    };

    static object? Adopt(object? result) => result switch {
      IntPtr handle => Tensor.UnsafeCreateTensor(handle),
      IntPtr[] handles => Array.ConvertAll(handles, Tensor.UnsafeCreateTensor),
      _ => result,
    };

    // A call holds its SafeHandles until it ends, and so the collector leaves this tensor alone.
    sealed class Loan : SafeHandle {
      readonly Tensor owner;

      public Loan(Tensor tensor) : base(IntPtr.Zero, ownsHandle: false) {
        owner = tensor;
        if (tensor.IsInvalid) {
          Dispose();
        } else {
          SetHandle(owner.Handle);
        }
      }

      public override bool IsInvalid => false;

      protected override bool ReleaseHandle() => true;
    }
  }

  /// <summary>A tensor as an argument. Pass a Tensor, or null for none.</summary>
  // Not Tensor itself, to which a number or a raw handle in the wrong place would convert.
  internal readonly struct TensorArgument {
    internal readonly Tensor? Tensor;

    TensorArgument(Tensor? tensor) => Tensor = tensor;

    public static implicit operator TensorArgument(Tensor? tensor) => new(tensor);
  }
}
