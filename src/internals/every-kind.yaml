# The fuzzers' contract: each type, origin and kind of rule once.
apiVersion: v3.2.0
kind: DataContract
id: every-kind
version: 1.0.0
status: active
schema:
  - name: events
    properties:
      - {name: id, logicalType: string, required: true, unique: true, logicalTypeOptions: {maxLength: 8, pattern: "^E"}}
      - {name: at, logicalType: timestamp, logicalTypeOptions: {minimum: "2020-01-01T00:00:00Z"}}
      - {name: units, logicalType: number, logicalTypeOptions: {minimum: 0, multipleOf: 0.01}}
      - {name: day, logicalType: date}
      - {name: clock, logicalType: time}
      - {name: email, logicalType: string, classification: restricted, logicalTypeOptions: {format: email}}
      - {name: any}
      - name: lines
        logicalType: array
        logicalTypeOptions: {uniqueItems: true}
        items:
          logicalType: object
          properties:
            - {name: sku, logicalType: string, enum: [{value: A}, {value: B}]}
            - {name: count, logicalType: integer, required: true}
      - {name: tags, logicalType: map, map: {key: {logicalType: string}, value: {logicalType: boolean}}}
      - {name: tenant, logicalType: string, customProperties: [{property: weirgate, value: {from: key}}]}
      - {name: tries, logicalType: integer, customProperties: [{property: weirgate, value: {from: header}}]}
    quality:
      - {id: sums, type: custom, engine: cel, implementation: "message.lines.all(l, l.count * 2 < message.units)"}
    customProperties:
      - property: weirgate
        value:
          envelope: plain
          strict: true
          eventTime: at
          measure: units
          period: {length: 1m, per: tenant, controlTotals: true}
          objectives:
            - {id: valid, validity: {mustBeGreaterThan: 99}, window: 30s, withholds: true}
            - {id: drift, drift: {field: units, baseline: [1, 9]}, window: 30s}
slaProperties:
  - {id: fresh, property: freshness, value: 30, unit: s, element: events.at}
