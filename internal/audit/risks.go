package audit

// Topics.
var (
	oneReplica = risk{"replication-factor", Critical,
		"There is one copy of the data. The topic stops when that broker does, and is lost with its disk."}
	twoReplicas = risk{"replication-factor", Warning,
		"There are two copies of the data. With one broker down, writes either stop or go to a single disk."}
	oneOffsetsReplica = risk{"offsets-replication", Critical,
		"Committed offsets have one copy. Consumer groups stop with that broker, and skip or repeat records if its disk is lost."}
	twoOffsetsReplicas = risk{"offsets-replication", Warning,
		"Committed offsets have two copies. With one broker down, commits either stop or go to a single disk."}
	oneTransactionReplica = risk{"transaction-replication", Critical,
		"Transaction state has one copy. Transactions stop with that broker, and hang if its disk is lost."}
	twoTransactionReplicas = risk{"transaction-replication", Warning,
		"Transaction state has two copies. With one broker down, transactions either stop or rest on a single disk."}

	minISROne = risk{"min-isr-one", Critical,
		"Once followers fall behind, acks=all is acknowledged by the leader alone, and those records are lost with it."}
	minISRAll = risk{"min-isr-equals-replicas", Warning,
		"Every replica must be in sync, so acks=all writes stop whenever one broker is down, even for a restart."}
	minISRAbove = risk{"min-isr-above-replicas", Critical,
		"The minimum ISR cannot be met. Kafka 3.7 and later quietly settle for the replicas that exist; older ones refuse every acks=all write."}
	uncleanElection = risk{"unclean-election", Critical,
		"A replica that is behind may become leader, which discards the acknowledged records that it lacks."}

	leaderless  = risk{"leaderless", Critical, "These partitions have no leader: nothing can be written or read."}
	belowMinISR = risk{"below-min-isr", Critical,
		"Too few replicas are in sync: acks=all writes are being refused, and other writes stay hidden from consumers."}
	shrunkenISR = risk{"shrunken-isr", Warning,
		"Some replicas are down, behind or still being copied, so these partitions survive fewer failures than planned."}
	offlineReplica = risk{"offline-replica", Critical,
		"A running broker has lost replicas, which means a failed log directory."}
	oneRack     = risk{"one-rack", Warning, "All replicas are on one rack, and fail with it."}
	busyLeader  = risk{"leader-imbalance", Warning, "One broker leads far more than its share: it does more of the work, and more stalls with it."}
	idleLeader  = risk{"preferred-leader", Warning, "A broker is in sync but has not taken its partitions back, so others carry its load."}
	bufferFills = risk{"producer-buffer", Warning,
		"If one broker stalls, keyed records fill the producer's buffer before Kafka fails over, and sends to every partition block."}
)

// Brokers and their files.
var (
	brokerDown  = risk{"broker-down", Critical, "A broker that holds replicas has left the cluster."}
	rackMissing = risk{"rack-missing", Warning, "Other brokers have a rack and this one has none, so replicas cannot be kept apart reliably."}

	lagTooShort = risk{"replica-lag-time", Warning,
		"A short pause drops a follower from the ISR, which refuses writes or leaves them on fewer disks."}
	lagTooLong = risk{"replica-lag-time", Warning,
		"A slow follower holds up acks=all writes for this long, beyond the 30 s after which Java producers time out."}

	defaultOneReplica  = risk{"default-replication-factor", Critical, "A topic that is created without a choice, or automatically, gets one copy."}
	defaultTwoReplicas = risk{"default-replication-factor", Warning, "A topic that is created without a choice, or automatically, gets two copies."}
	defaultMinISROne   = risk{"default-min-isr", Critical,
		"Unless a topic says otherwise, acks=all can be acknowledged by one broker and lost with it."}
	defaultMinISRAll = risk{"default-min-isr", Warning,
		"A topic with default settings needs every replica in sync, so its acks=all writes stop with any one broker."}
	defaultUnclean = risk{"default-unclean-election", Critical,
		"Unless a topic says otherwise, a replica that is behind may become leader and discard acknowledged records."}
	tooFewBrokers = risk{"too-few-brokers", Warning,
		"Kafka cannot create its internal topic until there are as many brokers as replicas, so groups or transactions cannot start."}

	duplicateID      = risk{"duplicate-broker-id", Critical, "Two nodes claim one id. The second cannot join, or takes over the first one's partitions without their data."}
	duplicateAddress = risk{"duplicate-listener", Critical, "Two brokers advertise one address, so requests for one of them reach the other."}
	loopbackListener = risk{"advertised-loopback", Warning, "Clients and brokers on other machines are told to connect to themselves."}
	missingListener  = risk{"advertised-missing", Warning, "The broker advertises the machine's own host name, which clients may not be able to resolve."}
	wildcardListener = risk{"advertised-wildcard", Critical, "The broker would advertise an address that nobody can connect to, and Kafka refuses to start with 0.0.0.0."}
)

// Clients' files.
var (
	acksNone     = risk{"acks", Critical, "The producer waits for no reply, so records are lost without an error."}
	acksLeader   = risk{"acks", Critical, "The leader acknowledges before any follower has the record, so a failover loses acknowledged records."}
	noIdempotent = risk{"idempotence", Warning, "A retry can store a record twice and, with several requests in flight, out of order."}
	manyInFlight = risk{"idempotence", Warning, "Idempotence allows at most 5 requests in flight: the producer fails to start or runs without it."}
	fewRetries   = risk{"retries", Warning, "The producer gives up before Kafka can replace a failed leader, which takes about 10 s."}
	autoCommit   = risk{"auto-commit", Warning,
		"Offsets are committed on a timer, so a crash skips records that were fetched but not finished. Java is safe only if all work ends before the next poll."}
)

// Consumer groups.
var (
	lostRecords = risk{"group-lost-records", Critical,
		"Records were deleted before the group had committed them. It will skip them, or skip to the end, or fail, as its auto.offset.reset says."}
	stoppedGroup = risk{"group-stopped", Warning, "The group does not move while records wait, and retention will delete them unread."}
	heldLag      = risk{"group-partition-lag", Warning, "One partition holds most of the group's lag, so more consumers will not help."}
)

// What could not be read.
var (
	unreadTopic    = risk{"topic-unreadable", Unknown, "The topic's replicas could not be read, so nothing about it was checked."}
	hiddenTopics   = risk{"topics-hidden", Unknown, "Kafka lists only the topics that this user may describe. Others may exist, and were not checked."}
	unreadSettings = risk{"settings-unreadable", Unknown, "These settings could not be read, so they were not checked."}
	foreignFile    = risk{"file-unrecognised", Unknown, "The file has none of the settings expected of its kind, so it was not checked."}
	silentBroker   = risk{"broker-unreachable", Unknown, "The cluster lists this broker but it did not answer, so its settings were not checked."}
	unreadGroup    = risk{"group-unreadable", Unknown, "These groups' offsets could not be read, so they were not checked."}
	unreadRates    = risk{"rates-unreadable", Unknown, "Traffic could not be measured, so the producer's buffer was not checked."}
)
