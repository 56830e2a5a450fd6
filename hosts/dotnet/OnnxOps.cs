namespace OpWheel;

/// <summary>opwheel's op library for ONNX Runtime. This class needs neither TorchSharp nor
/// libtorch.</summary>
public static class OnnxOps {
  /// <summary>What SessionOptions.RegisterCustomOpLibrary takes.</summary>
  /// <exception cref="OpWheelException">The package has none for this platform.</exception>
  public static string LibraryPath() =>
      PackageFiles.Find("cpu", "onnxruntime").FirstOrDefault() ?? throw new OpWheelException(
          $"The OpWheel package has no library for onnxruntime on {PackageFiles.Rid}. " +
          $"Present: {PackageFiles.Names}.");
}
