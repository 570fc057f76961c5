package sun.nio.ch;

import java.io.FileDescriptor;
import java.io.IOException;
import java.net.InetSocketAddress;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.List;

/**
 * Takes the place of Net.accept, and hangs up on other users. Without Kerberos, HDFS and YARN
 * believe whoever connects, and YARN runs what they send.
 */
final class OwnerOnly {
  /** The kernel's list of sockets can miss one while it changes. */
  private static final int TRIES = 3;

  private OwnerOnly() {}

  static int accept(FileDescriptor listener, FileDescriptor accepted, InetSocketAddress[] peer)
      throws IOException {
    while (true) {
      int status = Net.accept(listener, accepted, peer);
      if (status <= 0 || isOwn(peer[0].getPort(), Net.localAddress(listener).getPort())) {
        return status;
      }
      new SocketDispatcher().close(accepted);
    }
  }

  private static boolean isOwn(int from, int to) {
    try {
      String user = Files.getAttribute(Path.of("/proc/self"), "unix:uid").toString();
      for (int attempt = 0; attempt < TRIES; attempt++) {
        boolean isFound = false;
        for (String table : List.of("/proc/net/tcp", "/proc/net/tcp6")) {
          Path path = Path.of(table);
          for (String line : Files.exists(path) ? Files.readAllLines(path) : List.<String>of()) {
            String[] cells = line.trim().split(" +");
            if (!hasPort(cells[1], from) || !hasPort(cells[2], to)) {
              continue;
            }
            // A socket that its process has closed has no inode, and counts as root's.
            if (!cells[7].equals(user) || cells[9].equals("0")) {
              return false;
            }
            isFound = true;
          }
        }
        if (isFound) {
          return true;
        }
      }
      return false;
    } catch (IOException unreadable) {
      return false;
    }
  }

  private static boolean hasPort(String address, int port) {
    int colon = address.indexOf(':');
    return colon > 0 && Integer.parseInt(address.substring(colon + 1), 16) == port;
  }
}
