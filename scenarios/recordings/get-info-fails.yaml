description: A failed GetInfo is retried with back-off.
driver: {attachRequired: false, registered: false}
steps:
  - fault: {call: GetInfo, error: Internal, times: 4}
  - registerDriver
  - await: {registered: node-1}
  - expect: {call: GetInfo, exactly: 5}
