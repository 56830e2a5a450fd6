import ai.djl.engine.Engine;
import ai.djl.ndarray.NDArray;
import ai.djl.ndarray.NDList;
import ai.djl.ndarray.NDManager;
import ai.djl.training.GradientCollector;
import java.nio.file.Paths;
import java.util.Arrays;
import org.opwheel.OpWheel;
import org.opwheel.OpWheelException;
import org.opwheel.Ops;

/** Prints what test_probe.py expects. */
final class Probe {
  private static String of(NDArray array) {
    return Arrays.toString(array.toFloatArray()).replace(".0", "");
  }

  public static void main(String[] arguments) {
    OpWheel.load(Paths.get(arguments[0]));
    try (NDManager manager = NDManager.newBaseManager()) {
      NDArray a = manager.create(new float[] {1, 2}), b = manager.create(new float[] {3});
      Ops.ProbeScaleResult given = Ops.probeScale(new NDList(a, b), new long[] {10, 5}, "minus");
      System.out.println(of(given.scaled.get(0)) + of(given.scaled.get(1)) + of(given.squares)
          + Arrays.toString(given.sizes) + given.sign);
      System.out.println(of(Ops.probeScale(new NDList(a, b)).scaled.get(1)));

      Ops.ProbeEchoResult echo = Ops.probeEcho(a, 2.5, false, "gr\u00f6\0\u2026", new long[0]);
      Ops.ProbeEchoResult none = Ops.probeEcho(a, null);
      System.out.println(echo.count == 2 && echo.real == 2.5 && !echo.flag && echo.ints.length == 0
          && echo.words.equals("gr\u00f6\0\u2026") && none.real == null && none.flag
          && none.words == null && none.ints == null);
      System.out.println(
          Ops.probeDraw(new NDList(a), 1L << 60) != Ops.probeDraw(new NDList(a), 1L << 60));
      NDList flat = OpWheel.call(manager, "probe_scale", new NDList(a, b), new int[] {4});
      System.out.println(of(flat.get(1)) + flat.get(5).toStringArray()[0]);

      a.setRequiresGradient(true);
      try (GradientCollector collector = Engine.getInstance().newGradientCollector()) {
        Ops.ProbeScaleResult both = Ops.probeScale(new NDList(a, b));
        collector.backward(both.scaled.get(0).sum().add(both.squares));
      }
      if (!of(a.getGradient()).equals("[4, 6]")) throw new AssertionError(of(a.getGradient()));

      b.close();
      try {
        Ops.probeScale(new NDList(a, b));
      } catch (OpWheelException error) {
        System.out.println(error.getMessage());
      }
    }
  }
}
