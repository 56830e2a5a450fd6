package org.opwheel;

import ai.djl.engine.Engine;
import ai.djl.pytorch.jni.LibUtils;
import java.io.IOException;
import java.nio.charset.StandardCharsets;
import java.nio.file.Files;
import java.nio.file.Path;
import java.nio.file.Paths;

/** What a libtorch is, as far as the choice of a library goes. */
final class Libtorch {
  final String version;
  final int major;
  final int minor;
  /** libstdc++'s: "old" or "new", which is all that other systems have. */
  final String abi;

  Libtorch(String version, String abi) {
    String[] numbers = version.split("\\.");
    this.version = version;
    this.major = Integer.parseInt(numbers[0]);
    this.minor = Integer.parseInt(numbers[1]);
    this.abi = abi;
  }

  /** Starts the engine, since our library needs its libtorch to be loaded. */
  static Libtorch ofEngine() {
    String version = Engine.getEngine("PyTorch").getVersion();
    Path c10 = Paths.get(LibUtils.getLibtorchPath(), "libc10.so");
    if (!Files.exists(c10)) return new Libtorch(version, "new");
    try {
      // Under the new ABI, the name of a function that returns a std::string carries a tag.
      String content = new String(Files.readAllBytes(c10), StandardCharsets.ISO_8859_1);
      return new Libtorch(version, content.contains("DeviceTypeNameB5cxx11") ? "new" : "old");
    } catch (IOException error) {
      throw new OpWheelException(c10 + " cannot be read, to learn its C++ ABI", error);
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
