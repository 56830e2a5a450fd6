namespace OpWheel;

/// <summary>No library fits or loads, or an op was given bad input. The process is unharmed.
/// </summary>
public sealed class OpWheelException : Exception {
  internal OpWheelException(string message, Exception? cause = null) : base(message, cause) { }
}
