import com.sun.net.httpserver.HttpExchange;
import com.sun.net.httpserver.HttpServer;
import java.io.IOException;
import java.net.InetSocketAddress;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.Arrays;
import java.util.concurrent.Executors;

/** Serves the files of a directory with the JDK's HTTP server. A PUT must carry the file that it names. */
public class ObjectServer {
    public static void main(String[] arguments) throws IOException {
        HttpServer server = HttpServer.create(new InetSocketAddress(80), 511);
        server.createContext("/", exchange -> answer(exchange, Path.of(arguments[0])));
        server.setExecutor(Executors.newCachedThreadPool());
        server.start();
    }

    private static void answer(HttpExchange exchange, Path directory) throws IOException {
        Path file = directory.resolve(Path.of(exchange.getRequestURI().getPath()).getFileName());
        byte[] upload = exchange.getRequestBody().readAllBytes();
        boolean intact = !exchange.getRequestMethod().equals("PUT") || Arrays.equals(upload, Files.readAllBytes(file));
        exchange.sendResponseHeaders(intact ? 200 : 400, Files.size(file));
        Files.copy(file, exchange.getResponseBody());
        exchange.close();
    }
}
