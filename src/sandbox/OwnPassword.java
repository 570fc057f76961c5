import java.io.IOException;
import java.nio.charset.StandardCharsets;
import java.nio.file.Files;
import java.nio.file.Paths;
import java.security.MessageDigest;
import javax.security.sasl.AuthenticationException;
import org.apache.hive.service.auth.PasswdAuthenticationProvider;

/** Lets in any user who knows the password in the sandbox's folder, where the server runs. */
public final class OwnPassword implements PasswdAuthenticationProvider {
  @Override
  public void Authenticate(String user, String password) throws AuthenticationException {
    byte[] given = String.valueOf(password).getBytes(StandardCharsets.UTF_8);
    try {
      if (!MessageDigest.isEqual(Files.readAllBytes(Paths.get("password")), given)) {
        throw new AuthenticationException("this is not the sandbox's password");
      }
    } catch (IOException error) {
      throw new AuthenticationException("the sandbox's password can't be read", error);
    }
  }
}
