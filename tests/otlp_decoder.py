"""Reads an export request with OpenTelemetry's own classes, and prints it as JSON."""

import json
import sys

from google.protobuf.json_format import MessageToDict
from opentelemetry.proto.collector.profiles.v1development.profiles_service_pb2 import (
    ExportProfilesServiceRequest)

request = ExportProfilesServiceRequest.FromString(sys.stdin.buffer.read())
size = request.ByteSize()
request.DiscardUnknownFields()
assert request.ByteSize() == size, "a field has a wrong number or type"
json.dump(MessageToDict(request, always_print_fields_with_no_presence=True,
                        preserving_proto_field_name=True), sys.stdout)
