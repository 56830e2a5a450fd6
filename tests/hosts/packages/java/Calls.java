import ai.djl.engine.Engine;
import ai.djl.ndarray.NDArray;
import ai.djl.ndarray.NDList;
import ai.djl.ndarray.NDManager;
import ai.djl.ndarray.types.Shape;
import ai.djl.training.GradientCollector;
import com.google.gson.Gson;
import com.google.gson.JsonArray;
import com.google.gson.JsonElement;
import com.google.gson.JsonObject;
import java.lang.reflect.Field;
import java.lang.reflect.Method;
import java.nio.file.Files;
import java.nio.file.Paths;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.List;
import java.util.Map;
import java.util.concurrent.Callable;
import java.util.concurrent.ExecutorService;
import java.util.concurrent.Executors;
import java.util.concurrent.Future;
import org.opwheel.Library;
import org.opwheel.OpWheel;
import org.opwheel.OpWheelException;
import org.opwheel.Ops;

/** The steps that need our jar. */
final class Calls {
  static Object load(JsonObject step) {
    Library library =
        step.has("path") ? OpWheel.load(Paths.get(step.get("path").getAsString())) : OpWheel.load();
    return Map.of("path", library.path().toString(), "torch", library.torch(), "gradients",
        library.hasGradients(), "version", library.version(), "flavor", library.flavor());
  }

  private static Object argument(NDManager manager, JsonElement given, Class<?> type) {
    if (given.isJsonNull()) return null;
    if (given.isJsonObject()) return Json.toArray(manager, given);
    if (given.isJsonArray()) return list(manager, given.getAsJsonArray(), type);
    if (type == String.class) return given.getAsString();
    if (given.getAsJsonPrimitive().isBoolean()) return given.getAsBoolean();
    switch (given.getAsString()) {
      case "default": return OpWheel.Special.DEFAULT;
      case "new_seed": return OpWheel.Special.NEW_SEED;
      case "strings": return manager.create(new String[] {"a"});
      case "foreign": return new Object();
      case "disposed":
        NDArray closed = manager.zeros(new Shape(1));
        closed.close();
        return closed;
      default:
        boolean real = type == double.class || type == Double.class;
        if (real || given.getAsString().contains(".")) return given.getAsDouble();
        return given.getAsLong();
    }
  }

  private static Object list(NDManager manager, JsonArray given, Class<?> type) {
    if (type != NDList.class) return new Gson().fromJson(given, long[].class);
    NDList arrays = new NDList();
    given.forEach(each -> arrays.add(Json.toArray(manager, each)));
    return arrays;
  }

  /** Adds the result, or each that it holds. */
  private static void describe(NDManager manager, Object result, List<Object> all)
      throws Exception {
    if (result instanceof NDList) {
      for (NDArray each : (NDList) result) describe(manager, each, all);
    } else if (result instanceof NDArray) {
      if (((NDArray) result).getManager() != manager) throw new AssertionError("another manager");
      all.add(Json.of((NDArray) result));
    } else if (result != null && result.getClass().getEnclosingClass() == Ops.class) {
      for (Field field : result.getClass().getFields()) describe(manager, field.get(result), all);
    } else {
      all.add(result);
    }
  }

  private static Object[] arguments(NDManager manager, JsonObject step, Class<?>[] types) {
    JsonArray given = step.getAsJsonArray("arguments");
    Object[] arguments = new Object[given.size()];
    Arrays.setAll(arguments, i -> argument(manager, given.get(i), types == null ? null : types[i]));
    return arguments;
  }

  static Object typed(JsonObject step) throws Exception {
    String name = step.get("op").getAsString().replace("_", "");
    Method method =
        Arrays.stream(Ops.class.getMethods())
            .filter(each -> each.getName().equalsIgnoreCase(name))
            .filter(each -> each.getParameterCount() == step.getAsJsonArray("arguments").size())
            .findFirst()
            .orElseThrow();
    try (NDManager manager = NDManager.newBaseManager()) {
      if (step.has("seed")) Engine.getInstance().setRandomSeed(step.get("seed").getAsInt());
      Object result = method.invoke(null, arguments(manager, step, method.getParameterTypes()));
      List<Object> results = new ArrayList<>();
      describe(manager, result, results);
      return results;
    }
  }

  static Object call(JsonObject step) {
    try (NDManager manager = NDManager.newBaseManager();
        NDManager target = manager.newSubManager()) {
      if (step.has("capped")) target.cap();
      NDList results =
          OpWheel.call(target, step.get("op").getAsString(), arguments(manager, step, null));
      return results.stream().map(Json::of).toArray();
    }
  }

  static Object outIsGivenBack() {
    try (NDManager manager = NDManager.newBaseManager()) {
      NDArray src = manager.create(new float[] {5}), out = manager.create(new float[] {1});
      NDArray index = manager.create(new long[] {0});
      NDList results =
          OpWheel.call(manager, "torch_scatter::scatter_max", src, index, 0, out, null);
      return List.of(results.head() == out, out.toFloatArray(), results.get(1).toLongArray());
    }
  }

  static Object gradient(JsonObject step) {
    try (NDManager manager = NDManager.newBaseManager();
        GradientCollector collector = Engine.getInstance().newGradientCollector()) {
      NDArray features = Json.toArray(manager, step.get("features"));
      features.setRequiresGradient(true);
      NDArray pooled = Ops.roiAlign(features, Json.toArray(manager, step.get("rois")), 0.5, 3, 2);
      collector.backward(pooled.sum());
      return Json.of(features.getGradient());
    }
  }

  /** The index is so large that its buffer goes back to the system. */
  static Object gradientAfterClosing() throws InterruptedException {
    int count = 5_000_000;
    try (NDManager manager = NDManager.newBaseManager();
        GradientCollector collector = Engine.getInstance().newGradientCollector()) {
      NDArray src = manager.ones(new Shape(count)), total;
      src.setRequiresGradient(true);
      try (NDArray index = manager.create(new long[count])) {
        total = Ops.scatterSum(src, index);
      }
      System.gc();
      Thread.sleep(500);
      collector.backward(total.mul(3));
      NDArray gradient = src.getGradient();
      return new float[] {gradient.min().getFloat(), gradient.max().getFloat()};
    }
  }

  /** Gives the resident kilobytes after each round. */
  static Object stress(JsonObject step) throws Exception {
    int threads = step.get("threads").getAsInt(), calls = step.get("calls").getAsInt() / threads;
    List<Callable<Void>> jobs = new ArrayList<>();
    for (int thread = 0; thread < threads; ++thread) {
      int own = thread;
      jobs.add(() -> {
        try (NDManager manager = NDManager.newBaseManager()) {
          for (int call = 0; call < calls; ++call) callOnce(manager, own, call % 10 == 9);
        }
        return null;
      });
    }
    ExecutorService pool = Executors.newFixedThreadPool(threads);
    List<Long> resident = new ArrayList<>();
    try {
      for (int round = 0; round < step.get("rounds").getAsInt(); ++round) {
        for (Future<Void> done : pool.invokeAll(jobs)) done.get();
        String status = Files.readString(Paths.get("/proc/self/status"));
        resident.add(Long.parseLong(status.split("VmRSS:\\s*")[1].split(" ")[0]));
      }
    } finally {
      pool.shutdown();
    }
    return resident;
  }

  /** Each thread has values and errors of its own, so a mix-up shows. */
  private static void callOnce(NDManager parent, int thread, boolean bad) {
    try (NDManager manager = parent.newSubManager()) {
      NDArray src = manager.full(new Shape(2, 512), (float) thread);
      NDArray index = manager.create(new long[] {0, bad ? 100 + thread : 1});
      float largest = Ops.scatterMax(src, index, 0, null, 2L).head().toFloatArray()[1023];
      if (bad || largest != thread) throw new AssertionError("got " + largest);
    } catch (OpWheelException error) {
      if (!bad || !error.getMessage().contains("holds " + (100 + thread))) throw error;
    }
  }
}
