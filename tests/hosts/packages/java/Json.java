import ai.djl.ndarray.NDArray;
import ai.djl.ndarray.NDManager;
import ai.djl.ndarray.types.DataType;
import ai.djl.ndarray.types.Shape;
import com.google.gson.Gson;
import com.google.gson.JsonElement;
import com.google.gson.JsonObject;
import java.nio.ByteBuffer;
import java.nio.ByteOrder;
import java.util.Base64;
import java.util.Locale;
import java.util.Map;

/** Arrays as wire.py writes them. */
final class Json {
  static NDArray toArray(NDManager manager, JsonElement element) {
    JsonObject tensor = element.getAsJsonObject();
    byte[] bytes = Base64.getDecoder().decode(tensor.get("data").getAsString());
    ByteBuffer data = ByteBuffer.allocateDirect(bytes.length).order(ByteOrder.nativeOrder());
    String dtype = tensor.get("dtype").getAsString().replace("bool", "boolean");
    return manager.create(data.put(bytes).rewind(),
        new Shape(new Gson().fromJson(tensor.get("shape"), long[].class)),
        DataType.valueOf(dtype.toUpperCase(Locale.ROOT)));
  }

  static Map<String, Object> of(NDArray array) {
    byte[] bytes = array.isEmpty() ? new byte[0] : array.toByteArray();
    String dtype = array.getDataType().toString().replace("boolean", "bool");
    return Map.of("dtype", dtype, "shape", array.getShape().getShape(), "data",
        Base64.getEncoder().encodeToString(bytes));
  }
}
