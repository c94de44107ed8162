cases:
  an exporter follows Prometheus's conventions:
    page: |
      # TYPE DCGM_FI_DEV_GPU_UTIL gauge
      DCGM_FI_DEV_GPU_UTIL{UUID="a",state="busy",db_name="b",http_method="GET"} 1
      vllm:num_requests_waiting 0
      process_threads 4
    expect: []
    without: [deprecated, invalid_format, missing_namespace]
  a legacy metric, as an SDK's exporter spells it:
    page: |
      # TYPE http_server_duration_milliseconds histogram
      http_server_duration_milliseconds_bucket{http_method="GET",le="+Inf"} 1
      http_server_duration_milliseconds_count{http_method="GET"} 1
      http_server_duration_milliseconds_sum{http_method="GET"} 9
    expect:
      - deprecated http_method -> http_request_method
      - deprecated http_server_duration_milliseconds -> http_server_request_duration_seconds
  names with dots are the conventions' own:
    page: |
      {"shop.hits","http.status_code"="200","server.port"="80"} 1
    expect: [deprecated http.status_code -> http.response.status_code]
