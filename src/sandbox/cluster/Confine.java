import java.io.IOException;
import java.io.InputStream;
import java.nio.file.Files;
import java.nio.file.Path;
import jdk.internal.org.objectweb.asm.ClassReader;
import jdk.internal.org.objectweb.asm.ClassVisitor;
import jdk.internal.org.objectweb.asm.ClassWriter;
import jdk.internal.org.objectweb.asm.MethodVisitor;
import jdk.internal.org.objectweb.asm.Opcodes;

/**
 * Writes a patch for java.base under which every socket binds to loopback, and accepts through
 * OwnerOnly. Tez's application master and YARN's shuffle service listen on every interface, and
 * have no setting for that.
 */
public final class Confine {
  private static final String PACKAGE = "sun/nio/ch/";
  private static final String BIND =
      "bind(Ljava/net/ProtocolFamily;Ljava/io/FileDescriptor;Ljava/net/InetAddress;I)V";
  private static final int ADDRESS_ARGUMENT = 2;

  private static boolean isPatched;

  private Confine() {}

  /** Takes the folder of the patch. */
  public static void main(String[] arguments) throws IOException {
    if (!Files.exists(Path.of("/proc/net/tcp"))) {
      throw new IllegalStateException("this system does not tell whose a socket is");
    }
    for (String name : new String[] {"Net", "NioSocketImpl", "ServerSocketChannelImpl"}) {
      String path = PACKAGE + name + ".class";
      ClassWriter writer = new ClassWriter(ClassWriter.COMPUTE_MAXS);
      isPatched = false;
      try (InputStream original = Object.class.getModule().getResourceAsStream(path)) {
        new ClassReader(original).accept(new Patcher(writer), 0);
      }
      if (!isPatched) {
        throw new IllegalStateException("this Java opens its sockets in another way");
      }
      Path file = Path.of(arguments[0], path);
      Files.createDirectories(file.getParent());
      Files.write(file, writer.toByteArray());
    }
  }

  private static final class Redirector extends MethodVisitor {
    Redirector(MethodVisitor next) {
      super(Opcodes.ASM8, next);
    }

    @Override
    public void visitMethodInsn(
        int opcode, String owner, String name, String descriptor, boolean isInterface) {
      boolean accepts = owner.equals(PACKAGE + "Net") && name.equals("accept");
      isPatched |= accepts;
      super.visitMethodInsn(
          opcode, accepts ? PACKAGE + "OwnerOnly" : owner, name, descriptor, isInterface);
    }
  }

  private static final class Patcher extends ClassVisitor {
    Patcher(ClassVisitor next) {
      super(Opcodes.ASM8, next);
    }

    @Override
    public MethodVisitor visitMethod(
        int access, String name, String descriptor, String signature, String[] exceptions) {
      MethodVisitor method = super.visitMethod(access, name, descriptor, signature, exceptions);
      if (BIND.equals(name + descriptor)) {
        method.visitMethodInsn(
            Opcodes.INVOKESTATIC,
            "java/net/InetAddress",
            "getLoopbackAddress",
            "()Ljava/net/InetAddress;",
            false);
        method.visitVarInsn(Opcodes.ASTORE, ADDRESS_ARGUMENT);
        isPatched = true;
      }
      return new Redirector(method);
    }
  }
}
