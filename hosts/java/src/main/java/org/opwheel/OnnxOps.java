package org.opwheel;

import java.io.FileNotFoundException;
import java.io.IOException;
import java.io.UncheckedIOException;
import java.nio.file.Path;
import java.nio.file.Paths;

/** opwheel's op library for ONNX Runtime. This class needs neither DJL nor libtorch. */
public final class OnnxOps {
  private OnnxOps() {}

  /**
   * Unpacks the library, unless that is done. Any thread may call it.
   *
   * @return what SessionOptions.registerCustomOpLibrary takes
   * @throws UncheckedIOException if the jar has none for this platform, or it cannot be written
   */
  public static String libraryPath() {
    String entry = JarFiles.entryFor("cpu", "onnxruntime");
    try {
      return JarFiles.unpack(cacheFolder().resolve("java"), entry).toString();
    } catch (FileNotFoundException error) {
      throw new UncheckedIOException(
          "The opwheel jar has no library for onnxruntime on " + JarFiles.platform(), error);
    } catch (IOException error) {
      throw new UncheckedIOException("opwheel's library cannot be unpacked (" + error
              + "). OPWHEEL_CACHE names the folder for it.",
          error);
    }
  }

  /** The one that the Python package has. */
  private static Path cacheFolder() throws IOException {
    String named = System.getenv("OPWHEEL_CACHE");
    if (named != null && !named.isEmpty()) return Paths.get(named);
    String caches = System.getenv("XDG_CACHE_HOME");
    if (caches != null && !caches.isEmpty()) return Paths.get(caches, "opwheel");
    // In a container it can be a question mark.
    String home = System.getProperty("user.home");
    if (home.equals("?")) throw new IOException("this user has no home folder");
    return Paths.get(home, ".cache", "opwheel");
  }
}
