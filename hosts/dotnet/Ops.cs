namespace OpWheel;

/// <summary>The ops. In a C# project that references TorchSharp they also take and give its
/// tensors. Bad input throws an <see cref="OpWheelException"/>.</summary>
public abstract class Ops : HandleOps {
  Ops() { }
}
