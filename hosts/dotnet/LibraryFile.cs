using System.Text;
using System.Text.Json;
using System.Text.RegularExpressions;

namespace OpWheel;

/// <summary>A library file, as it describes itself.</summary>
public sealed class LibraryFile {
  // Far more than any of ours, so that a wrong path does not fill the memory.
  const long LargestFile = 32 << 20;

  readonly bool pinned;
  readonly int api;
  readonly Libtorch torch;

  LibraryFile(string path, JsonElement info) {
    string Text(string key) => info.GetProperty(key).GetString()!;
    Path = path;
    Version = Text("version");
    Flavor = Text("flavor");
    Torch = Text("torch");
    pinned = Text("binding") == "pinned";
    api = info.GetProperty("api").GetInt32();
    torch = new Libtorch(System.Version.Parse(Torch), Text("abi"));
  }

  /// <summary>Where the file lies.</summary>
  public string Path { get; }

  /// <summary>The release of opwheel that it is from.</summary>
  public string Version { get; }

  /// <summary>"cpu", or the CUDA version that it serves.</summary>
  public string Flavor { get; }

  /// <summary>The torch minor that it is pinned to, or else the oldest that it fits.</summary>
  public string Torch { get; }

  /// <summary>Whether ops record gradients. They do not if the stable library was the first to
  /// load.</summary>
  public bool HasGradients { get; internal set; }

  /// <inheritdoc/>
  public override string ToString() =>
      $"{Path} is for {(pinned ? torch : $"torch {Torch} and later")}";

  // Loads nothing: the system's loader can crash on a damaged file.
  internal static LibraryFile Read(string path) {
    string foreign = $"{path} is damaged, or is not an opwheel library";
    if (!File.Exists(path)) throw new OpWheelException($"{path} is not a file");
    byte[] content;
    try {
      using FileStream file = File.OpenRead(path);
      if (!file.CanSeek || file.Length > LargestFile) throw new OpWheelException(foreign);
      file.ReadExactly(content = new byte[file.Length]);
    } catch (Exception error) when (error is IOException or UnauthorizedAccessException) {
      throw new OpWheelException($"{path} cannot be read ({error.Message})", error);
    }
    if (IsCutShort(content)) {
      throw new OpWheelException($"{path} is damaged: it ends after {content.Length} bytes");
    }
    string text = Encoding.Latin1.GetString(content);
    Match info = Regex.Match(text, @"opwheel-build-info:({[ -~]*})\0");
    if (info.Value.Contains("\"onnxruntime\"")) {
      throw new OpWheelException($"{path} is for onnxruntime, and not for libtorch");
    }
    try {
      using JsonDocument json = JsonDocument.Parse(info.Groups[1].Value);
      return new LibraryFile(path, json.RootElement);
    } catch (Exception error) when (error is JsonException or SystemException) {
      throw new OpWheelException(foreign, error);
    }
  }

  // In an ELF file the table of sections comes last.
  static bool IsCutShort(byte[] content) {
    if (content.Length < 4 || BitConverter.ToInt32(content) != 0x464c457f) return false;
    if (content.Length < 64) return true;
    long table = (long)BitConverter.ToUInt16(content, 58) * BitConverter.ToUInt16(content, 60);
    return BitConverter.ToInt64(content, 40) + table > content.Length;
  }

  internal bool Fits(Libtorch running) =>
      pinned ? running.Pin == torch.Pin : running.Version >= torch.Version;

  internal void RequireFit(Libtorch running) {
    if (!Fits(running)) {
      throw new OpWheelException($"{this}, but the process runs on {running}. {running.Remedy}");
    }
    if (api < CApi.Version) {
      throw new OpWheelException($"{Path} is from opwheel {Version}, which is too old");
    }
  }
}
