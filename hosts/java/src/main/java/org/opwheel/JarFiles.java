package org.opwheel;

import java.io.FileNotFoundException;
import java.io.IOException;
import java.io.InputStream;
import java.nio.charset.StandardCharsets;
import java.nio.file.Files;
import java.nio.file.Path;
import java.nio.file.StandardCopyOption;
import java.util.Arrays;
import java.util.UUID;
import java.util.zip.CRC32;
import java.util.zip.CheckedInputStream;

/** The libraries in the jars, which must become files before they load. It uses the JDK alone. */
final class JarFiles {
  private static final String FOLDER = "org/opwheel/native/";
  /** On a module path, the class itself would not see the jars of the flavors. */
  private static final ClassLoader JARS = JarFiles.class.getClassLoader();
  private static final String SYSTEM = System.getProperty("os.name");
  private static final boolean IS_MAC = SYSTEM.startsWith("Mac");
  private static final boolean IS_WINDOWS = SYSTEM.startsWith("Windows");

  private JarFiles() {}

  static String platform() {
    String system = IS_MAC ? "macos" : IS_WINDOWS ? "windows" : "linux";
    String machine = System.getProperty("os.arch").replace("amd64", "x86_64");
    return system + "-" + (IS_MAC ? machine.replace("aarch64", "arm64") : machine);
  }

  static String entryFor(String flavor, String suffix) {
    String extension = IS_MAC ? ".dylib" : IS_WINDOWS ? ".dll" : ".so";
    return platform() + "/libopwheel_" + flavor + "_" + suffix + extension;
  }

  static boolean has(String entry) {
    return JARS.getResource(FOLDER + entry) != null;
  }

  static InputStream open(String entry) throws IOException {
    InputStream stream = JARS.getResourceAsStream(FOLDER + entry);
    if (stream == null) throw new FileNotFoundException("the jar has no " + FOLDER + entry);
    return stream;
  }

  /** It closes the stream. A companion is too large to hold in a small heap. */
  private static long checksumOf(InputStream stream) throws IOException {
    try (CheckedInputStream checked = new CheckedInputStream(stream, new CRC32())) {
      long size = 0;
      byte[] block = new byte[1 << 16];
      for (int count; (count = checked.read(block)) >= 0;) size += count;
      return size << 32 | checked.getChecksum().getValue();
    }
  }

  /** Into one folder under the cache. Gives the first file. */
  static Path unpack(Path cache, String... entries) throws IOException {
    long[] checksums = new long[entries.length];
    for (int i = 0; i < entries.length; ++i) checksums[i] = checksumOf(open(entries[i]));
    // Named by content, so that two builds never share a file.
    byte[] name = Arrays.toString(checksums).getBytes(StandardCharsets.US_ASCII);
    Path folder = cache.resolve(UUID.nameUUIDFromBytes(name).toString()).toAbsolutePath();
    for (int i = 0; i < entries.length; ++i) {
      Path file = folder.resolve(entries[i]);
      if (!Files.exists(file) || checksumOf(Files.newInputStream(file)) != checksums[i]) {
        write(entries[i], file);
      }
    }
    return folder.resolve(entries[0]);
  }

  /** It appears whole or not at all, since another process may be about to load it. */
  private static void write(String entry, Path file) throws IOException {
    Path partial =
        Files.createDirectories(file.getParent()).resolve(UUID.randomUUID() + ".partial");
    try (InputStream stream = open(entry)) {
      Files.copy(stream, partial);
      Files.move(partial, file, StandardCopyOption.ATOMIC_MOVE);
    } finally {
      Files.deleteIfExists(partial);
    }
  }
}
