namespace shardline::image::jpeg {

using WalkingLanes = ParsingLanes;

}  // namespace shardline::image::jpeg
