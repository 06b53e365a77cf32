import java.io.InputStream;
import java.lang.invoke.MethodHandle;
import java.lang.invoke.MethodHandles;
import java.lang.invoke.MethodType;
import java.math.BigInteger;
import java.nio.charset.StandardCharsets;
import java.security.MessageDigest;
import java.util.zip.CRC32;

/**
 * Usage: Mixed LIBRARY PHASE=MILLISECONDS... Each phase takes that much of the main thread's CPU time.
 * A comment "calls A B" names all of this file's methods that its line can call.
 */
public class Mixed {
    static native long cpuNanos();
    static native void spinLeft();
    static native void spinRight();
    static native void callBack();

    static long deadline;
    static volatile long sink;

    static boolean goesOn() {
        return cpuNanos() < deadline; // calls cpuNanos
    }

    static void left() {
        spinLeft(); // calls spinLeft
    }

    static void right() {
        spinRight(); // calls spinRight
    }

    static void switching() {
        while (goesOn()) { // calls goesOn
            left(); // calls left
            right(); // calls right
        }
    }

    interface Shape {
        int area(int scale);
    }

    static class Square implements Shape {
        public int area(int scale) {
            return scale * scale;
        }
    }

    static class Line implements Shape {
        public int area(int scale) {
            return descend(scale & 7); // calls descend
        }
    }

    static class Box implements Shape {
        public int area(int scale) {
            return new int[scale & 7].length;
        }
    }

    static int descend(int depth) {
        return depth == 0 ? 1 : descend(depth - 1) + 1; // calls descend
    }

    static int measure(Shape[] shapes) {
        int sum = 0;
        for (int i = 0; i < 3000; i++)
            sum += shapes[i % 3].area(i); // calls area
        return sum;
    }

    /** So little is done in each method that most samples fall in prologues, epilogues and stubs. */
    static void calls() {
        Shape[] shapes = {new Square(), new Line(), new Box()}; // calls <init>
        while (goesOn()) // calls goesOn
            sink += measure(shapes); // calls measure
    }

    static void innermost(boolean spins) {
        if (spins)
            spinLeft(); // calls spinLeft
    }

    static void middle(int round) {
        innermost(round % 4096 == 0); // calls innermost
    }

    static void inlining() {
        for (int round = 0; round % 4096 != 1 || goesOn(); round++) // calls goesOn
            middle(round); // calls middle
    }

    static void intrinsics() throws Exception {
        byte[] from = new byte[16384], to = new byte[16384];
        MessageDigest digest = MessageDigest.getInstance("SHA-256");
        BigInteger large = BigInteger.ONE.shiftLeft(2000).subtract(BigInteger.TEN);
        while (goesOn()) { // calls goesOn
            CRC32 crc = new CRC32();
            crc.update(from);
            digest.update(from, 0, 512);
            for (int i = 0; i < 20; i++) {
                System.arraycopy(from, i, to, 0, 16000);
                sink += (long) Math.sin(i + crc.getValue());
            }
            sink += large.multiply(large.negate()).bitLength();
        }
    }

    static void fail(int depth) {
        if (depth == 0)
            throw new IllegalStateException();
        fail(depth - 1); // calls fail
    }

    static void exceptions() {
        while (goesOn()) { // calls goesOn
            try {
                fail(5); // calls fail
            } catch (IllegalStateException expected) {
                sink++;
            }
        }
    }

    static void calledBack() {
        right(); // calls right
    }

    static void upcalls() throws Throwable {
        MethodHandle handle =
            MethodHandles.lookup().findStatic(Mixed.class, "callBack", MethodType.methodType(void.class));
        while (goesOn()) // calls goesOn
            handle.invokeExact(); // calls callBack
    }

    /** The first subclass of Step deoptimizes the callers, whose frames stay until this returns. */
    static void linger() throws Exception {
        Class.forName("Mixed$OtherStep");
        while (goesOn()) // calls goesOn
            right(); // calls right
    }

    static class Step {
        void take(boolean isLast) throws Exception {
            if (isLast)
                linger(); // calls linger
        }
    }

    static class OtherStep extends Step {
        void take(boolean isLast) {
        }
    }

    static void stride(Step step, boolean isLast) throws Exception {
        step.take(isLast); // calls take
    }

    static void deoptimized() throws Exception {
        Step step = new Step(); // calls <init>
        for (int round = 1; round <= 500; round++)
            stride(step, round == 500); // calls stride
    }

    static void parking() {
        for (int i = 0; i < 20; i++) {
            left(); // calls left
            Thread.yield();
        }
    }

    static void nest(int depth) {
        if (depth == 0)
            parking(); // calls parking
        else
            nest(depth - 1); // calls nest
    }

    /** The main thread only waits, so this counts spins. Half come before the first yield. */
    static void virtual(long milliseconds) throws Exception {
        Runnable task = new Runnable() { // calls <init>
            public void run() {
                for (long i = 0; i < milliseconds * 5; i++)
                    right(); // calls right
                for (long i = 0; i < milliseconds / 4; i++)
                    nest(40); // calls nest
            }
        };
        ((Thread) Thread.class.getMethod("startVirtualThread", Runnable.class).invoke(null, task)).join();
    }

    public static class Guest0000 implements Runnable {
        public void run() {
            for (int i = 0; i < 1 << 22; i++)
                if (i % (1 << 17) == 0)
                    spin(); // calls spin
        }
    }

    public static void spin() {
        spinLeft(); // calls spinLeft
    }

    static class Loader extends ClassLoader {
        Runnable define(String code, int number) throws Exception {
            byte[] bytes = code.replace("Guest0000", "Guest".concat(Integer.toString(number)))
                               .getBytes(StandardCharsets.ISO_8859_1);
            return (Runnable) defineClass(null, bytes, 0, bytes.length).getConstructor().newInstance(); // calls <init>
        }
    }

    /** Classes that differ only in name take each other's places. Prints when each began to run. */
    static void replacing() throws Exception {
        InputStream file = Mixed.class.getResourceAsStream("Mixed$Guest0000.class");
        String code = new String(file.readAllBytes(), StandardCharsets.ISO_8859_1);
        for (int number = 1000; goesOn(); number++) { // calls goesOn
            System.out.println(System.nanoTime());
            new Loader().define(code, number).run(); // calls <init> define run
            System.gc();
        }
    }

    static void sleeping(long milliseconds) throws Exception {
        for (int i = 0; i < 10; i++)
            Thread.sleep(milliseconds / 10);
    }

    public static void main(String[] arguments) throws Throwable {
        System.load(arguments[0]);
        for (int i = 1; i < arguments.length; i++) {
            String[] parts = arguments[i].split("=");
            long milliseconds = Long.parseLong(parts[1]);
            deadline = cpuNanos() + milliseconds * 1000000; // calls cpuNanos
            switch (parts[0]) {
            case "switching": switching(); break; // calls switching
            case "calls": calls(); break; // calls calls
            case "inlining": inlining(); break; // calls inlining
            case "intrinsics": intrinsics(); break; // calls intrinsics
            case "exceptions": exceptions(); break; // calls exceptions
            case "upcalls": upcalls(); break; // calls upcalls
            case "deoptimized": deoptimized(); break; // calls deoptimized
            case "virtual": virtual(milliseconds); break; // calls virtual
            case "replacing": replacing(); break; // calls replacing
            case "sleeping": sleeping(milliseconds); break; // calls sleeping
            case "handshake": System.out.println("ready"); System.in.read(); break;
            default: throw new IllegalArgumentException(parts[0]);
            }
        }
    }
}
