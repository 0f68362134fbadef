import java.util.concurrent.BlockingQueue;
import java.util.concurrent.LinkedBlockingQueue;
import org.apache.zookeeper.KeeperException;
import org.apache.zookeeper.WatchedEvent;
import org.apache.zookeeper.ZooKeeper;

/** Reads and watches a node on a standby, and writes it once it has found a primary. */
public class ReadOnly {
    public static void main(String[] arguments) throws Exception {
        BlockingQueue<WatchedEvent> events = new LinkedBlockingQueue<>();
        ZooKeeper client = new ZooKeeper(arguments[0], 30000, events::add, true);
        String path = arguments[1];

        System.out.println(events.take().getState());
        System.out.println(new String(client.getData(path, true, null)));
        try {
            client.setData(path, new byte[0], -1);
        } catch (KeeperException refusal) {
            System.out.println(refusal.code());
        }
        System.out.println(events.take().getType());
        System.out.println(new String(client.getData(path, true, null)));

        System.out.println(events.take().getState());
        System.out.println(events.take().getState());
        client.setData(path, "java".getBytes(), -1);
        System.out.println(events.take().getType());
        client.close();
    }
}
