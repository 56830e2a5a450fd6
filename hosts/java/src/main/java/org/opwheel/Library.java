package org.opwheel;

import com.google.gson.JsonObject;
import com.google.gson.JsonParser;
import java.io.IOException;
import java.nio.ByteBuffer;
import java.nio.ByteOrder;
import java.nio.charset.StandardCharsets;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.regex.Matcher;
import java.util.regex.Pattern;

/** A library file, as it describes itself. */
public final class Library {
  private static final Pattern BUILD_INFO = Pattern.compile("opwheel-build-info:(\\{[ -~]*\\})\0");
  /** Far more than any of ours, so that a wrong path does not fill the heap. */
  private static final long LARGEST_FILE = 32 << 20;

  private final Path path;
  private final String version;
  private final String flavor;
  private final boolean pinned;
  private final int api;
  private final Libtorch torch;

  private Library(Path path, JsonObject info) {
    this.path = path;
    version = info.get("version").getAsString();
    flavor = info.get("flavor").getAsString();
    pinned = info.get("binding").getAsString().equals("pinned");
    api = info.get("api").getAsInt();
    torch = new Libtorch(info.get("torch").getAsString(), info.get("abi").getAsString(), 0);
  }

  /** Loads nothing: the system's loader can crash on a damaged file. */
  static Library read(Path path) {
    String foreign = path + " is damaged, or is not an opwheel library";
    byte[] content;
    try {
      if (!Files.isRegularFile(path)) throw new OpWheelException(path + " is not a file");
      if (Files.size(path) > LARGEST_FILE) throw new OpWheelException(foreign);
      content = Files.readAllBytes(path);
    } catch (IOException error) {
      throw new OpWheelException(path + " cannot be read (" + error + ")", error);
    }
    if (isCutShort(content)) {
      throw new OpWheelException(path + " is damaged: it ends after " + content.length + " bytes");
    }
    Matcher info = BUILD_INFO.matcher(new String(content, StandardCharsets.ISO_8859_1));
    if (!info.find()) throw new OpWheelException(foreign);
    if (info.group(1).contains("\"onnxruntime\"")) {
      throw new OpWheelException(path + " is for onnxruntime, and not for DJL");
    }
    try {
      return new Library(path, JsonParser.parseString(info.group(1)).getAsJsonObject());
    } catch (RuntimeException error) {
      throw new OpWheelException(foreign, error);
    }
  }

  /** In an ELF file the table of sections comes last. */
  private static boolean isCutShort(byte[] content) {
    ByteBuffer header = ByteBuffer.wrap(content).order(ByteOrder.LITTLE_ENDIAN);
    if (content.length < 4 || header.getInt(0) != 0x464c457f) return false;
    if (content.length < 64) return true;
    return header.getLong(40) + (long) header.getChar(58) * header.getChar(60) > content.length;
  }

  boolean fits(Libtorch running) {
    return pinned ? running.pin().equals(torch.pin()) : running.isAtLeast(torch);
  }

  void requireFit(Libtorch running) {
    if (!fits(running)) {
      throw new OpWheelException(this + ", but DJL runs on " + running + ". " + running.remedy());
    }
    if (api < CApi.VERSION) {
      throw new OpWheelException(path + " is from opwheel " + version + ", which is too old");
    }
  }

  /** Where the file lies. PYTORCH_EXTRA_LIBRARY_PATH and System.load take this too. */
  public Path path() {
    return path;
  }

  /** The release of opwheel that it is from. */
  public String version() {
    return version;
  }

  /** "cpu", or the CUDA version that it serves. */
  public String flavor() {
    return flavor;
  }

  /** The torch minor that it is pinned to, or else the oldest that it fits. */
  public String torch() {
    return torch.version;
  }

  /** Whether ops record gradients. They do not if the stable library was the first to load. */
  public boolean hasGradients() {
    return CApi.opwheel_has_gradients() != 0;
  }

  @Override
  public String toString() {
    return path + " is for " + (pinned ? torch : "torch " + torch.version + " and later");
  }
}
