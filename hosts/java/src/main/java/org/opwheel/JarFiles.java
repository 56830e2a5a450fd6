package org.opwheel;

import java.io.ByteArrayOutputStream;
import java.io.FileNotFoundException;
import java.io.IOException;
import java.io.InputStream;
import java.nio.file.Files;
import java.nio.file.Path;
import java.nio.file.StandardCopyOption;
import java.util.Arrays;
import java.util.UUID;

/** The libraries in the jar, which must become files before they load. It uses the JDK alone. */
final class JarFiles {
  private static final String FOLDER = "/org/opwheel/native/";
  private static final String SYSTEM = System.getProperty("os.name");
  private static final boolean IS_MAC = SYSTEM.startsWith("Mac");
  private static final boolean IS_WINDOWS = SYSTEM.startsWith("Windows");

  private JarFiles() {}

  static String platform() {
    String system = IS_MAC ? "macos" : IS_WINDOWS ? "windows" : "linux";
    String machine = System.getProperty("os.arch").replace("amd64", "x86_64");
    return system + "-" + (IS_MAC ? machine.replace("aarch64", "arm64") : machine);
  }

  static String entryFor(String suffix) {
    String extension = IS_MAC ? ".dylib" : IS_WINDOWS ? ".dll" : ".so";
    return platform() + "/libopwheel_cpu_" + suffix + extension;
  }

  static InputStream open(String entry) throws IOException {
    InputStream stream = JarFiles.class.getResourceAsStream(FOLDER + entry);
    if (stream == null) throw new FileNotFoundException("the jar has no " + FOLDER + entry);
    return stream;
  }

  // Java 8 has no call for it.
  private static byte[] read(String entry) throws IOException {
    ByteArrayOutputStream content = new ByteArrayOutputStream();
    byte[] block = new byte[1 << 16];
    try (InputStream stream = open(entry)) {
      for (int count; (count = stream.read(block)) >= 0;) content.write(block, 0, count);
    }
    return content.toByteArray();
  }

  static Path unpack(String entry, Path folder) throws IOException {
    byte[] content = read(entry);
    // Named by content, so that two builds never share a file.
    Path file = folder.resolve(UUID.nameUUIDFromBytes(content) + "/" + entry).toAbsolutePath();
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
