using System.Runtime.InteropServices;
using System.Text.RegularExpressions;

namespace OpWheel;

// What a libtorch is, as far as the choice of a library goes. `Abi` is libstdc++'s: "old" or "new",
// which is all that other systems have. `CudaMajor` is 0 for a build without CUDA.
internal sealed record Libtorch(Version Version, string Abi, int CudaMajor = 0) {
  // at::show_config, and the C++ ABI that each spelling gives away. bare_libtorch.py has the same.
  static readonly (string Symbol, string Abi)[] ShowConfig = {
    ("_ZN2at11show_configB5cxx11Ev", "new"),
    ("_ZN2at11show_configEv", OperatingSystem.IsLinux() ? "old" : "new"),
    ("?show_config@at@@YA?AV?$basic_string@DU?$char_traits@D@std@@V?$allocator@D@2@@std@@XZ",
     "new"),
  };

  // A std::string that is too long to be held inline has a pointer to its text.
  [StructLayout(LayoutKind.Explicit, Size = 32)]
  struct LongString {
    [FieldOffset(0)] public IntPtr First;
    [FieldOffset(16)] public IntPtr Third;

    // libc++ puts the capacity and the size first, except on Apple's Arm.
    public IntPtr Text =>
        OperatingSystem.IsMacOS() && RuntimeInformation.ProcessArchitecture == Architecture.X64
            ? Third
            : First;
  }

  // Asked once, since the answer's text cannot be freed from here.
  static Libtorch? running;

  public static Libtorch Running => running ??= Identify(FindCore());

  // How the name of its pinned library ends.
  public string Pin => $"torch{Version.Major}_{Version.Minor}{(Abi == "old" ? "_oldabi" : "")}";

  public string Remedy => $"`opwheel path --torch {Version} --abi {Abi}` names the file that fits.";

  public override string ToString() => $"torch {Version} ({Abi} C++ ABI)";

  static IntPtr FindCore() {
    // By its own name the system finds a library that is loaded, wherever that came from.
    string name = OperatingSystem.IsWindows() ? "torch_cpu.dll" : "libtorch_cpu.so";
    if (OperatingSystem.IsMacOS()) name = "@rpath/libtorch_cpu.dylib";
    if (NativeLibrary.TryLoad(name, out IntPtr core)) return core;
    throw new OpWheelException(
        "libtorch is not loaded. First call TorchSharp's torch.InitializeDeviceType, " +
        $"or NativeLibrary.Load with the path of {Path.GetFileName(name)}.");
  }

  static unsafe Libtorch Identify(IntPtr core) {
    foreach (var (symbol, abi) in ShowConfig) {
      if (!NativeLibrary.TryGetExport(core, symbol, out IntPtr address)) continue;
      var showConfig = (delegate* unmanaged<LongString>)address;
      string config = Marshal.PtrToStringUTF8(showConfig().Text)!;
      Match version = Regex.Match(config, @"TORCH_VERSION=(\d+\.\d+\.\d+)");
      if (!version.Success) continue;
      Match cuda = Regex.Match(config, @"\bCUDA_VERSION=(\d+)");
      int cudaMajor = cuda.Success ? int.Parse(cuda.Groups[1].Value) : 0;
      return new Libtorch(Version.Parse(version.Groups[1].Value), abi, cudaMajor);
    }
    throw new OpWheelException("The libtorch that is loaded does not tell its version.");
  }
}
