"""What is committed survives a crash."""

from .stage import Stage

TITLE = "An offset survives a crash of the server"

OFFSETS = """
    SELECT group_name, topic, partition, next_offset
    FROM coord.offsets WHERE group_name = 'billing' ORDER BY partition
"""


def play(stage: Stage) -> None:
    stage.say("A consumer records how far it has read. Even when it asks for asynchronous "
              "commits, pg_coord answers only once the offset is on disk.")
    stage.sql("SELECT coord.create_topic('payments', 1)", show_result=False)
    stage.sql("""
        SET synchronous_commit = off;
        SELECT coord.commit_offset('billing', 'payments', 0, 4711)
    """, show_result=False)

    stage.say("Every process of the server is killed with SIGKILL, and it is started again.")
    log_start = stage.cluster.log_file.stat().st_size
    stage.cluster.crash()
    stage.cluster.start()
    for line in stage.cluster.log(log_start).splitlines():
        if "automatic recovery" in line or "ready to accept" in line:
            stage.event("server", line.partition("LOG:")[2].strip())
    stage.sql(OFFSETS)
