using System.Runtime.InteropServices;

namespace OpWheel;

/// <summary>Loads opwheel's library, after libtorch. After that, model files find their ops. All of
/// this package may be called from any thread.</summary>
public static class Library {
  static readonly object Loading = new();
  static volatile CApi? api;

  // Ops load the library by themselves.
  internal static CApi Api => api ?? Open(null);

  /// <summary>Loads the library of this package that fits the loaded libtorch, unless one is
  /// loaded.</summary>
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

  // Pinned where there is one, since only that has gradients.
  static LibraryFile FindBundled(Libtorch torch) {
    string[] present = NativeFolders()
                           .Where(Directory.Exists)
                           .SelectMany(folder => Directory.GetFiles(folder, "libopwheel_*"))
                           .ToArray();
    foreach (string suffix in new[] { torch.Pin, "stable" }) {
      string stem = $"libopwheel_cpu_{suffix}";
      string? path = present.FirstOrDefault(each => Path.GetFileNameWithoutExtension(each) == stem);
      if (path is not null && LibraryFile.Read(path) is var file && file.Fits(torch)) return file;
    }
    string names = string.Join(", ", present.Select(Path.GetFileName).Distinct().Order());
    throw new OpWheelException(
        $"No library in the OpWheel package fits {torch} on {Rid}. " +
        $"Present: {(names == "" ? "none" : names)}. {torch.Remedy} Give that to Library.Load.");
  }

  static string Rid {
    get {
      string system = OperatingSystem.IsWindows() ? "win" : "linux";
      if (OperatingSystem.IsMacOS()) system = "osx";
      return $"{system}-{RuntimeInformation.ProcessArchitecture}".ToLowerInvariant();
    }
  }

  static IEnumerable<string> NativeFolders() {
    string searched = AppContext.GetData("NATIVE_DLL_SEARCH_DIRECTORIES") as string ?? "";
    foreach (string folder in searched.Split(Path.PathSeparator)) yield return folder;
    // A plug-in has a folder of its own, and a notebook runs us from the package's lib/net8.0.
    string? own = Path.GetDirectoryName(typeof(Library).Assembly.Location);
    own = string.IsNullOrEmpty(own) ? AppContext.BaseDirectory : own;
    yield return own;
    yield return Path.Combine(own, "runtimes", Rid, "native");
    yield return Path.GetFullPath(Path.Combine(own, "..", "..", "runtimes", Rid, "native"));
  }
}
