package org.opwheel;

import ai.djl.util.Utils;
import com.sun.jna.Platform;
import java.io.IOException;
import java.io.InputStream;
import java.nio.file.Files;
import java.nio.file.Path;
import java.nio.file.StandardCopyOption;
import java.util.Arrays;
import java.util.Properties;
import java.util.TreeSet;
import java.util.UUID;

/** The libraries in the jar, which must become files before they can be loaded. */
final class BundledLibraries {
  private static final String FOLDER = "/org/opwheel/native/";

  private BundledLibraries() {}

  /** Pinned where there is one, since only that has gradients. */
  static Path unpackFor(Libtorch torch) {
    try {
      // From "platform/file" to the torch minor that it is for.
      Properties index = new Properties();
      try (InputStream stream = open("index.properties")) {
        index.load(stream);
      }
      String pinned = entryFor(torch.pin());
      if (index.containsKey(pinned)) return unpack(pinned);
      String stable = entryFor("stable");
      String floor = index.getProperty(stable);
      if (floor != null && torch.isAtLeast(new Libtorch(floor, "new"))) return unpack(stable);
      throw new OpWheelException(String.format(
          "No library in the opwheel jar fits %s on %s. It holds %s. %s Give that to OpWheel.load.",
          torch, platform(), new TreeSet<>(index.stringPropertyNames()), torch.remedy()));
    } catch (IOException error) {
      throw new OpWheelException("opwheel's library cannot be unpacked (" + error
              + "). DJL_CACHE_DIR names the folder for it.",
          error);
    }
  }

  private static String platform() {
    String system = Platform.isMac() ? "macos" : Platform.isWindows() ? "windows" : "linux";
    String arm = Platform.isMac() ? "arm64" : "aarch64";
    return system + "-" + Platform.ARCH.replace("x86-64", "x86_64").replace("aarch64", arm);
  }

  private static String entryFor(String suffix) {
    String extension = Platform.isMac() ? ".dylib" : Platform.isWindows() ? ".dll" : ".so";
    return platform() + "/libopwheel_cpu_" + suffix + extension;
  }

  private static InputStream open(String name) throws IOException {
    InputStream stream = BundledLibraries.class.getResourceAsStream(FOLDER + name);
    if (stream == null) throw new IOException("the jar has lost " + FOLDER + name);
    return stream;
  }

  private static Path unpack(String entry) throws IOException {
    byte[] content;
    try (InputStream stream = open(entry)) {
      content = Utils.toByteArray(stream);
    }
    // Named by content, so that two builds never share a file.
    Path file = Utils.getCacheDir().resolve("opwheel/" + UUID.nameUUIDFromBytes(content));
    file = file.resolve(entry).toAbsolutePath();
    if (Files.exists(file) && Arrays.equals(Files.readAllBytes(file), content)) return file;

    // It appears whole or not at all, since another process may be about to load it.
    Path partial =
        Files.createDirectories(file.getParent()).resolve(UUID.randomUUID() + ".partial");
    try {
      return Files.move(Files.write(partial, content), file, StandardCopyOption.ATOMIC_MOVE);
    } finally {
      Files.deleteIfExists(partial);
    }
  }
}
