namespace OpWheel;

/// <summary>Loads opwheel's library, after libtorch. After that, model files find their ops. All of
/// this package may be called from any thread.</summary>
public static class Library {
  static readonly object Loading = new();
  static volatile CApi? api;

  // Ops load the library by themselves.
  internal static CApi Api => api ?? Open(null);

  /// <summary>Loads the library that fits the loaded libtorch, from this package or from that of a
  /// CUDA flavor, unless one is loaded.</summary>
  /// <returns>The library in use.</returns>
  /// <exception cref="OpWheelException">libtorch is not loaded, or no library fits it.</exception>
  public static LibraryFile Load() => Api.File;

  /// <summary>Checks that this file fits the loaded libtorch, and loads it, unless a library is
  /// loaded.</summary>
  /// <returns>The library in use.</returns>
  /// <exception cref="OpWheelException">The file does not fit or is damaged, and was not loaded.
  /// </exception>
  public static LibraryFile Load(string path) => Open(Path.GetFullPath(path)).File;

  static CApi Open(string? path) {
    lock (Loading) {
      Libtorch torch = Libtorch.Running;
      LibraryFile file = path is null ? FindBundled(torch) : LibraryFile.Read(path);
      file.RequireFit(torch);
      return api ??= new CApi(file);
    }
  }

  // A flavor of libtorch's CUDA major, or else cpu. Pinned where there is one, since only that has
  // gradients.
  static LibraryFile FindBundled(Libtorch torch) {
    LibraryFile? found = new[] { $@"cu{torch.CudaMajor}\d", "cpu" }
        .SelectMany(flavors => new[] { torch.Pin, "stable" }.SelectMany(x => PackageFiles.Find(flavors, x)))
        .Select(LibraryFile.Read)
        .FirstOrDefault(file => file.Fits(torch));
    if (found?.Version == PackageFiles.Version) return found;
    if (found is not null) {
      throw new OpWheelException(
          $"{found.Path} is from opwheel {found.Version}, but the OpWheel package is " +
          $"{PackageFiles.Version}. Give both packages one version.");
    }
    throw new OpWheelException(
        $"No library in the OpWheel package fits {torch} on {PackageFiles.Rid}. " +
        $"Present: {PackageFiles.Names}. {torch.Remedy} Give that to Library.Load.");
  }
}
