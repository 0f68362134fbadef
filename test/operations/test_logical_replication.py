"""A publication FOR ALL TABLES takes in our tables, which must not stop the user's replication."""

from core.support import exists
from harness import wait_until
from operations.support import Household, assert_is_served


def test_a_subscriber_gets_the_users_rows_and_keeps_its_own_tree(new_cluster):
    source = new_cluster({"wal_level": "logical"}).create_database("source")
    target = new_cluster({"wal_retrieve_retry_interval": "10ms",
                          "max_sync_workers_per_subscription": 3}).create_database("target")
    publisher, subscriber = source.connect(), target.connect()
    published, own = Household(source), Household(target)
    for conn in (publisher, subscriber):
        conn.run("CREATE TABLE orders (id int PRIMARY KEY)")
    publisher.run("CREATE PUBLICATION everything FOR ALL TABLES")
    subscriber.run(f"CREATE SUBSCRIPTION copy CONNECTION $${source.dsn}$$ PUBLICATION everything")
    publisher.run("INSERT INTO orders VALUES (0)")
    wait_until(lambda: subscriber.value("SELECT bool_and(srsubstate IN ('s', 'r')) "
                                        "FROM pg_subscription_rel"), "the first copy")

    assert_is_served(source)
    published.assert_session_is_kept(source)
    publisher.run("""SELECT coord.delete('/app', recursive => true), coord.set('/', 'changed'),
                            coord.create('/new');
                     INSERT INTO orders VALUES (1)""")
    wait_until(lambda: subscriber.value("SELECT count(*) FROM orders") == 2, "the user's rows")
    assert not exists(subscriber, "/new")
    own.assert_lasting_state_is_kept(target)
    own.assert_session_is_kept(target)
    assert "pg_coord ignores" in target.cluster.log()
