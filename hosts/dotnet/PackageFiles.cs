using System.Runtime.InteropServices;
using System.Text.RegularExpressions;

namespace OpWheel;

// The libraries of this package and of the flavors' for this platform, wherever the build has put them.
static class PackageFiles {
  internal static string Version => typeof(Library).Assembly.GetName().Version!.ToString(3);

  // `flavors` is a pattern.
  internal static IEnumerable<string> Find(string flavors, string suffix) =>
      All().Where(path => Regex.IsMatch(Path.GetFileName(path), $@"^libopwheel_{flavors}_{suffix}\."));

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
    // A plug-in has a folder of its own.
    string? own = Path.GetDirectoryName(typeof(Library).Assembly.Location);
    own = string.IsNullOrEmpty(own) ? AppContext.BaseDirectory : own;
    string natives = Path.Combine("runtimes", Rid, "native");
    yield return own;
    yield return Path.Combine(own, natives);
    // A notebook runs us from NuGet's own folder: opwheel/VERSION/lib/net8.0.
    DirectoryInfo? package = new DirectoryInfo(own).Parent?.Parent;
    if (package is null) yield break;
    yield return Path.Combine(package.FullName, natives);
    if (package.Parent is not { Name: "opwheel", Parent: DirectoryInfo packages }) yield break;
    foreach (DirectoryInfo flavor in packages.GetDirectories("opwheel.cu*")) {
      yield return Path.Combine(flavor.FullName, package.Name, natives);
    }
  }
}
