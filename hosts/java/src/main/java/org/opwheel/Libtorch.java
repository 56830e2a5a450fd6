package org.opwheel;

import ai.djl.engine.Engine;
import ai.djl.pytorch.jni.LibUtils;
import java.io.IOException;
import java.nio.charset.StandardCharsets;
import java.nio.file.Files;
import java.nio.file.Path;
import java.nio.file.Paths;
import java.util.regex.Matcher;
import java.util.regex.Pattern;

/** What a libtorch is, as far as the choice of a library goes. */
final class Libtorch {
  /** As in libcudart-c3a75b33.so.12, libcudart.so.11.0 and cudart64_110.dll. */
  private static final Pattern CUDA_RUNTIME =
      Pattern.compile("(?:libcudart[-\\w]*\\.so\\.|cudart64_)(\\d\\d)");

  final String version;
  final int major;
  final int minor;
  /** libstdc++'s: "old" or "new", which is all that other systems have. */
  final String abi;
  /** 0 for a build without CUDA. */
  final int cudaMajor;

  Libtorch(String version, String abi, int cudaMajor) {
    String[] numbers = version.split("\\.");
    this.version = version;
    this.major = Integer.parseInt(numbers[0]);
    this.minor = Integer.parseInt(numbers[1]);
    this.abi = abi;
    this.cudaMajor = cudaMajor;
  }

  /** Starts the engine, since our library needs its libtorch to be loaded. */
  static Libtorch ofEngine() {
    String version = Engine.getEngine("PyTorch").getVersion();
    String c10 = contentOf("libc10.so");
    // Under the new ABI, the name of a function that returns a std::string carries a tag.
    String abi = c10.isEmpty() || c10.contains("DeviceTypeNameB5cxx11") ? "new" : "old";
    // DJL's own flavor is only a name, which the user may have given.
    Matcher cuda = CUDA_RUNTIME.matcher(contentOf("libc10_cuda.so") + contentOf("c10_cuda.dll"));
    return new Libtorch(version, abi, cuda.find() ? Integer.parseInt(cuda.group(1)) : 0);
  }

  /** Empty if libtorch has no such file. */
  private static String contentOf(String name) {
    Path file = Paths.get(LibUtils.getLibtorchPath(), name);
    if (!Files.exists(file)) return "";
    try {
      return new String(Files.readAllBytes(file), StandardCharsets.ISO_8859_1);
    } catch (IOException error) {
      throw new OpWheelException(file + " cannot be read, to learn how libtorch was built", error);
    }
  }

  boolean isAtLeast(Libtorch other) {
    return major > other.major || (major == other.major && minor >= other.minor);
  }

  /** How the name of its pinned library ends. */
  String pin() {
    return "torch" + major + "_" + minor + (abi.equals("old") ? "_oldabi" : "");
  }

  String remedy() {
    return "`opwheel path --torch " + version + " --abi " + abi + "` names the file that fits.";
  }

  @Override
  public String toString() {
    return "torch " + version + " (" + abi + " C++ ABI)";
  }
}
