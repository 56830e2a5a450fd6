import ai.onnxruntime.OnnxJavaType;
import ai.onnxruntime.OnnxTensor;
import ai.onnxruntime.OrtEnvironment;
import ai.onnxruntime.OrtException;
import ai.onnxruntime.OrtSession;
import ai.onnxruntime.TensorInfo;
import java.nio.ByteBuffer;
import java.nio.ByteOrder;
import java.nio.file.Files;
import java.nio.file.Path;
import java.nio.file.Paths;
import java.util.Arrays;
import java.util.HashMap;
import java.util.Map;
import java.util.stream.IntStream;
import org.opwheel.OnnxOps;

/**
 * Runs a model on each of some folders at once. A folder has the bytes and the shape of each input,
 * and gets those of the result, or the error.
 */
public class Serve {
  static final OrtEnvironment RUNTIME = OrtEnvironment.getEnvironment();

  static OnnxTensor read(Path file, OnnxJavaType type) throws Exception {
    String[] sizes = Files.readAllLines(Paths.get(file + ".shape")).toArray(new String[0]);
    byte[] content = Files.readAllBytes(file);
    ByteBuffer bytes = ByteBuffer.allocateDirect(content.length).order(ByteOrder.nativeOrder());
    bytes.put(content).rewind();
    long[] shape = Arrays.stream(sizes).mapToLong(Long::parseLong).toArray();
    return OnnxTensor.createTensor(RUNTIME, bytes, shape, type);
  }

  static void serve(OrtSession session, Path folder) throws Exception {
    Map<String, OnnxTensor> feed = new HashMap<>();
    for (String name : session.getInputNames()) {
      TensorInfo info = (TensorInfo) session.getInputInfo().get(name).getInfo();
      feed.put(name, read(folder.resolve(name), info.type));
    }
    try (OrtSession.Result result = session.run(feed)) {
      ByteBuffer bytes = ((OnnxTensor) result.get(0)).getByteBuffer();
      byte[] content = new byte[bytes.remaining()];
      bytes.get(content);
      Files.write(folder.resolve("result"), content);
    } catch (OrtException error) {
      Files.write(folder.resolve("error"), error.getMessage().getBytes());
    }
  }

  public static void main(String[] args) throws Exception {
    OrtSession.SessionOptions options = new OrtSession.SessionOptions();
    options.registerCustomOpLibrary(OnnxOps.libraryPath());
    OrtSession session = RUNTIME.createSession(args[0], options);
    serve(session, Paths.get(args[1]));
    IntStream.range(2, args.length).parallel().forEach(i -> {
      try {
        serve(session, Paths.get(args[i]));
      } catch (Exception error) {
        throw new IllegalStateException(error);
      }
    });
    Files.readAllLines(Paths.get("/proc/self/maps")).forEach(System.out::println);
  }
}
