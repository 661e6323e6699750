version: 2
sources:
  - name: landed
    schema: public
    tables:
      - name: trip_events
