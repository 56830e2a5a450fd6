package org.opwheel;

import ai.djl.util.Utils;
import java.io.IOException;
import java.io.InputStream;
import java.nio.file.Path;
import java.util.Properties;
import java.util.TreeSet;

/** Chooses among the jar's libraries for DJL. */
final class BundledLibraries {
  private BundledLibraries() {}

  /** Pinned where there is one, since only that has gradients. */
  static Path unpackFor(Libtorch torch) {
    try {
      // From "platform/file" to the torch minor that it is for.
      Properties index = new Properties();
      try (InputStream stream = JarFiles.open("index.properties")) {
        index.load(stream);
      }
      String pinned = JarFiles.entryFor(torch.pin());
      if (index.containsKey(pinned)) return unpack(pinned);
      String stable = JarFiles.entryFor("stable");
      String floor = index.getProperty(stable);
      if (floor != null && torch.isAtLeast(new Libtorch(floor, "new"))) return unpack(stable);
      throw new OpWheelException(String.format(
          "No library in the opwheel jar fits %s on %s. It holds %s. %s Give that to OpWheel.load.",
          torch, JarFiles.platform(), new TreeSet<>(index.stringPropertyNames()), torch.remedy()));
    } catch (IOException error) {
      throw new OpWheelException("opwheel's library cannot be unpacked (" + error
              + "). DJL_CACHE_DIR names the folder for it.",
          error);
    }
  }

  private static Path unpack(String entry) throws IOException {
    return JarFiles.unpack(entry, Utils.getCacheDir().resolve("opwheel"));
  }
}
