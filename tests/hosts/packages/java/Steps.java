import ai.djl.engine.Engine;
import com.google.gson.Gson;
import com.google.gson.JsonElement;
import com.google.gson.JsonObject;
import com.google.gson.JsonParser;
import java.lang.reflect.InvocationTargetException;
import java.nio.file.Files;
import java.nio.file.Paths;
import java.util.ArrayList;
import java.util.List;
import java.util.Map;

/** Takes the steps in one file, and writes what each gave or threw to another. See wire.py. */
public final class Steps {
  private static Object take(JsonObject step) throws Exception {
    switch (step.get("do").getAsString()) {
      case "model": return Models.run(step);
      case "load": return Calls.load(step);
      case "typed": return Calls.typed(step);
      case "call": return Calls.call(step);
      case "out": return Calls.outIsGivenBack();
      case "gradient": return Calls.gradient(step);
      case "closed": return Calls.gradientAfterClosing();
      case "stress": return Calls.stress(step);
      case "maps": return Files.readString(Paths.get("/proc/self/maps"));
      case "system_load":
        Engine.getEngine("PyTorch");
        System.load(step.get("path").getAsString());
        return true;
      default: throw new AssertionError(step);
    }
  }

  public static void main(String[] files) throws Exception {
    List<Object> outcomes = new ArrayList<>();
    String steps = Files.readString(Paths.get(files[0]));
    for (JsonElement step : JsonParser.parseString(steps).getAsJsonArray()) {
      try {
        outcomes.add(Map.of("value", take(step.getAsJsonObject())));
      } catch (InvocationTargetException error) {
        outcomes.add(Map.of("error", error.getCause().toString()));
      } catch (Exception | UnsatisfiedLinkError error) {
        outcomes.add(Map.of("error", error.toString()));
      }
    }
    Files.writeString(Paths.get(files[1]), new Gson().toJson(outcomes));
  }
}
