import org.apache.zookeeper.CreateMode;
import org.apache.zookeeper.ZooDefs;
import org.apache.zookeeper.ZooKeeper;

/** Makes a private ephemeral node and prints its events, until its input ends. */
public class Watcher {
    public static void main(String[] arguments) throws Exception {
        ZooKeeper client = new ZooKeeper(arguments[0], 40000, event -> { });
        client.create("/watched", null, ZooDefs.Ids.CREATOR_ALL_ACL, CreateMode.EPHEMERAL);
        client.getData("/watched", event -> {
            if (event.getPath() != null) {
                System.out.println(event.getType());
            }
        }, null);
        System.out.println("watching");
        System.in.read();
        System.out.println(new String(client.getData("/watched", false, null)));
        client.close();
    }
}
