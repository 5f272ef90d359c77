"""The adapter leans on private parts of Faust and aiokafka. If one changes, read it before upgrading."""

import inspect

import pytest
from aiokafka.admin import AIOKafkaAdminClient
from aiokafka.conn import AIOKafkaConnection
from aiokafka.consumer import fetcher
from aiokafka.consumer.consumer import AIOKafkaConsumer
from aiokafka.consumer.group_coordinator import GroupCoordinator
from aiokafka.producer import sender
from aiokafka.producer.message_accumulator import BatchBuilder
from aiokafka.protocol.metadata import MetadataRequest
from faust import App
from faust.tables.recovery import Recovery
from faust.transport.consumer import Consumer, ThreadDelegateConsumer
from faust.transport.drivers.aiokafka import AIOKafkaConsumerThread


@pytest.mark.parametrize(
    ("owner", "relied_on"),
    [
        (ThreadDelegateConsumer.__init__, "self._thread = self._new_consumer_thread()"),
        (AIOKafkaConsumerThread._create_consumer, "self._create_worker_consumer(transport)"),
        (Consumer._drain_messages, "getmany = self.getmany"),
        (Consumer._drain_messages, "self._read_offset.__getitem__"),
        (Consumer._get_active_partitions, "self._active_partitions"),
        (Recovery._build_highwaters, "consumer.highwaters(*tps)"),
        (Recovery._seek_offsets, "consumer.seek_wait(new_offsets)"),
        (Recovery._add, "table.persisted_offset(tp)"),
        (Recovery, "await table.on_changelog_event(event)"),
        (Recovery.on_recovery_completed, "self.app.on_rebalance_end()"),
        (App.on_first_start, "self._create_directories()"),
        (fetcher.PartitionRecords._unpack_records, "self._consumer_record(tp, record)"),
        (fetcher.PartitionRecords.__init__, "self._records_iterator = self._unpack_records()"),
        (BatchBuilder.append, "self._relative_offset += 1"),
        (fetcher.Fetcher._proc_fetch_request, "OffsetOutOfRangeError({tp: fetch_offset})"),
        (MetadataRequest.__init__, "allow_auto_topic_creation: bool | None = None,\n    ):"),
        (AIOKafkaConnection.connect, "limit=READER_LIMIT"),
        (AIOKafkaAdminClient._send_request, "self._client.send(node_id, request)"),
        (AIOKafkaConsumer.committed, "self._coordinator.fetch_committed_offsets("),
        (GroupCoordinator.request_rejoin, "self._rejoin_needed_fut.set_result"),
        (AIOKafkaConsumer.getmany, "self._coordinator.check_errors()"),
        (sender.AddPartitionsToTxnHandler.handle_response, "return BACKOFF_OVERRIDE"),
    ],
)
def test_a_pinned_internal_is_as_the_adapter_expects(owner, relied_on):
    assert relied_on in inspect.getsource(owner)
