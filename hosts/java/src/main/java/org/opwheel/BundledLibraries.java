package org.opwheel;

import ai.djl.util.Utils;
import java.io.IOException;
import java.io.InputStream;
import java.nio.file.Path;
import java.util.Properties;
import java.util.TreeSet;

/** The libraries for DJL that the jar of one flavor holds. */
final class BundledLibraries {
  private final String flavor;
  /** From "platform/file" to the torch minor that it is for. Empty if there is no such jar. */
  private final Properties index = new Properties();
  private final Object version;

  private BundledLibraries(String flavor) throws IOException {
    this.flavor = flavor;
    if (flavor.equals("cpu") || JarFiles.has(flavor + ".properties")) {
      try (InputStream stream = JarFiles.open(flavor + ".properties")) {
        index.load(stream);
      }
    }
    version = index.remove("version");
  }

  /** Of a flavor of libtorch's CUDA major, or else of cpu. */
  static Path unpackFor(Libtorch torch) {
    try {
      BundledLibraries cpu = new BundledLibraries("cpu");
      Path cache = Utils.getCacheDir().resolve("opwheel");
      // A class path cannot be listed.
      for (int minor = 0; torch.cudaMajor > 0 && minor < 10; ++minor) {
        BundledLibraries cuda = new BundledLibraries("cu" + torch.cudaMajor + minor);
        String entry = cuda.entryFor(torch);
        if (entry == null) continue;
        if (!cpu.version.equals(cuda.version)) {
          throw new OpWheelException(String.format(
              "The jar of %s is from opwheel %s, but opwheel-djl is %s. Give both one version.",
              cuda.flavor, cuda.version, cpu.version));
        }
        return JarFiles.unpack(cache, entry, JarFiles.entryFor(cuda.flavor, "kernels"));
      }
      String entry = cpu.entryFor(torch);
      if (entry != null) return JarFiles.unpack(cache, entry);
      throw new OpWheelException(String.format(
          "No library in the opwheel jar fits %s on %s. It holds %s. %s Give that to OpWheel.load.",
          torch, JarFiles.platform(), new TreeSet<>(cpu.index.stringPropertyNames()),
          torch.remedy()));
    } catch (IOException error) {
      throw new OpWheelException("opwheel's library cannot be unpacked (" + error
              + "). DJL_CACHE_DIR names the folder for it.",
          error);
    }
  }

  /** Pinned where there is one, since only that has gradients. Null if none fits. */
  private String entryFor(Libtorch torch) {
    String pinned = JarFiles.entryFor(flavor, torch.pin());
    if (index.containsKey(pinned)) return pinned;
    String stable = JarFiles.entryFor(flavor, "stable");
    String floor = index.getProperty(stable);
    return floor != null && torch.isAtLeast(new Libtorch(floor, "new", 0)) ? stable : null;
  }
}
