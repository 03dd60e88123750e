import pytest
from redis.exceptions import ConnectionError as RedisIsDown

from xolo.celery import app


@pytest.mark.parametrize("settle", ["ack", "reject", "requeue"])
def test_a_consumer_reads_on_after_redis_failed_as_it_settled_a_message(redis_server, settle):
    with app.connection_for_read(redis_server.url, transport_options={"max_retries": 1}) as broker:
        queue = broker.SimpleQueue("work")
        queue.consumer.qos(prefetch_count=1)
        queue.put("first")
        message = queue.get_nowait()
        redis_server.__exit__()
        with pytest.raises(RedisIsDown):
            getattr(message, settle)()
        redis_server.__enter__()
        broker.Producer().publish("second", routing_key="work")
        assert queue.get(timeout=5).payload == "second"
