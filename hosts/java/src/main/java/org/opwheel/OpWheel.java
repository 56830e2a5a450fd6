package org.opwheel;

import ai.djl.ndarray.NDList;
import ai.djl.ndarray.NDManager;
import java.nio.file.Path;
import java.util.Objects;

/**
 * Loads opwheel's library into DJL's PyTorch engine. After that, model files find their ops. {@link
 * Ops} has the ops as methods. All of this may be called from any thread.
 */
public final class OpWheel {
  /** Arguments for {@link #call} that are no value. */
  public enum Special {
    /** The default that the op's schema gives the argument. */
    DEFAULT,
    /** For the seed of a random op: a new draw from the engine's generator. */
    NEW_SEED
  }

  private static volatile Library loaded;

  private OpWheel() {}

  /**
   * Starts the engine, and loads the library that fits it, from this jar or from that of a CUDA
   * flavor, unless one is loaded.
   *
   * @return the library in use
   * @throws OpWheelException if none fits
   */
  public static Library load() {
    Library library = loaded;
    if (library != null) return library;
    Libtorch torch = Libtorch.ofEngine();
    return load(BundledLibraries.unpackFor(torch), torch);
  }

  /**
   * Starts the engine, checks that this file fits it, and loads it, unless a library is loaded.
   *
   * @return the library in use
   * @throws OpWheelException if the file does not fit or is damaged; it is not loaded then
   */
  public static Library load(Path file) {
    return load(Objects.requireNonNull(file, "file").toAbsolutePath(), Libtorch.ofEngine());
  }

  private static synchronized Library load(Path file, Libtorch torch) {
    Library library = Library.read(file);
    library.requireFit(torch);
    if (loaded == null) {
      CApi.open(file);
      loaded = library;
    }
    return loaded;
  }

  /**
   * Calls an op by its name, such as "roi_align", or by an upstream name.
   *
   * @param manager the manager that gets the results
   * @param arguments in the order of the op's schema: NDArrays, NDLists, numbers, Booleans,
   *     Strings, long[] or int[], null for None, or {@link Special} ones. Those left off at the end
   *     take their defaults.
   * @return the results. A number or a string is a scalar array, and a list of ints a vector. The
   *     arrays of a list stand in its place. None is null, and is left off at the end.
   *     With an upstream name's {@code out}, the first is that very array.
   * @throws OpWheelException for bad input
   */
  public static NDList call(NDManager manager, String op, Object... arguments) {
    Objects.requireNonNull(manager, "manager");
    return new Call(op, arguments).into(manager).runForArrays();
  }
}
