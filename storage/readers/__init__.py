"""Files and database tables as streams of Arrow tables, whatever their format and notation."""
