use crate::ErrorCode;

message! {
    struct DescribeLogDirsRequest {
        /// Null asks for all topics.
        topics: Option<Vec<DescribableLogDirTopic>>,
    }

    struct DescribableLogDirTopic {
        topic: String,
        partitions: Vec<i32>,
    }

    struct DescribeLogDirsResponse {
        throttle_time_ms: i32,
        error_code: ErrorCode [3..],
        results: Vec<DescribedLogDir>,
    }

    struct DescribedLogDir {
        error_code: ErrorCode,
        log_dir: String,
        topics: Vec<LogDirTopic>,
        total_bytes: i64 [4..] = -1,
        usable_bytes: i64 [4..] = -1,
        is_cordoned: bool [5..],
    }

    struct LogDirTopic {
        name: String,
        partitions: Vec<LogDirPartition>,
    }

    struct LogDirPartition {
        index: i32,
        size: i64,
        offset_lag: i64,
        is_future: bool,
    }
}
