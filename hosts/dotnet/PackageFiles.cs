using System.Runtime.InteropServices;

namespace OpWheel;

// The package's libraries for this platform, wherever the build has put them.
static class PackageFiles {
  internal static string? Find(string suffix) =>
      All().FirstOrDefault(x => Path.GetFileNameWithoutExtension(x) == $"libopwheel_cpu_{suffix}");

  internal static string Names =>
      string.Join(", ", All().Select(Path.GetFileName).Distinct().Order().DefaultIfEmpty("none"));

  static IEnumerable<string> All() =>
      NativeFolders()
          .Where(Directory.Exists)
          .SelectMany(folder => Directory.GetFiles(folder, "libopwheel_*"));

  internal static string Rid {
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
